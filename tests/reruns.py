"""Judges a cached program against the same program uncached, before and after an edit.

A program is as in `support`. It runs in this process, and binds `result`.
"""

import contextlib
import logging
import os
import runpy
import shutil
import sys
import tempfile
import warnings
from typing import NamedTuple
from unittest import mock

import fingerprint as fp
from fingerprint.rules.reading import instance_dict
from support import cases, write

PRELUDE = """\
import glob, json, os, pickle, shutil, sqlite3, subprocess, sys, tempfile, threading
from pathlib import Path
import fingerprint as fp
"""


class Run(NamedTuple):
    result: object
    misses: int
    warnings: list


class _Misses(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += record.getMessage().startswith("miss")


def run(folder, **environment):
    """Run the program in a folder, as a new process would."""
    log, misses = logging.getLogger("fingerprint"), _Misses()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(misses)
    try:
        with (
            contextlib.chdir(folder),
            mock.patch.dict(os.environ, environment),
            mock.patch.object(sys, "path", [str(folder), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", fp.CacheWarning)
            result = runpy.run_module("program", {}, "program", alter_sys=True)["result"]
    finally:
        log.removeHandler(misses)
        log.setLevel(level)
        sys.path_importer_cache.pop(str(folder), None)
        for name, loaded in list(sys.modules.items()):
            if str(folder) in str(instance_dict(loaded).get("__file__")):
                del sys.modules[name]
    ours = [str(item.message) for item in caught if item.category is fp.CacheWarning]
    return Run(result, misses.count, ours)


def runs(program, sides, **environment):
    folder = os.environ["FINGERPRINT_STORE"] + "-project"
    os.mkdir(folder)
    try:
        found, before = [], set()
        for side in sides:
            with tempfile.TemporaryDirectory() as draft:
                write(program, draft, side, first="program.py")
                with open(os.path.join(draft, "program.py"), "r+") as file:
                    text = file.read()
                    file.seek(0)
                    file.write(PRELUDE + text)
                files = {
                    os.path.relpath(os.path.join(parent, name), draft)
                    for parent, _, names in os.walk(draft)
                    for name in names
                }
                shutil.copytree(draft, folder, dirs_exist_ok=True)
            for name in before - files:
                os.remove(os.path.join(folder, name))
            before = files
            found.append(run(folder, **environment))
        return found
    finally:
        shutil.rmtree(folder)


def compare(program, sides=(0, 0, 1)):
    """The cached runs, once their results are shown to be right."""
    expected = runs(program, sides, FINGERPRINT_DISABLE="1")
    cached = runs(program, sides)
    assert [each.result for each in cached] == [each.result for each in expected]
    return cached


def rerun_tests(noticed, reused):
    """Two tests. An unchanged rerun hits in both; an edit changes the result, or costs no miss."""

    @cases(noticed)
    def test_noticed(program):
        first, again, edited = compare(program)
        assert edited.result != first.result
        assert (first.warnings, again.misses) == ([], 0)

    @cases(reused)
    def test_reused(program):
        first, edited = compare(program, (0, 1))
        assert first.misses
        assert (first.warnings, edited.misses) == ([], 0)

    return test_noticed, test_reused


def call(body, files="", before="", arguments=""):
    """A program that makes one cached call. Statements are separated by newlines."""
    indented = body.replace("\n", "\n    ")
    parameter = "x" if arguments else ""
    function = f"@fp.cached\ndef work({parameter}):\n    {indented}\n"
    return f"{before}\n{function}result = work({arguments})\n{files}"
