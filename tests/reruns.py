"""Judges a cached program against the same program uncached, before and after an edit.

A program is as in `edits`, and runs in this process, in new globals, on the test's store. Its
result is what it binds to `result`, or else the list of what it passes to `show`.

`run_program` and `assert_as_uncached` run one file where the test is. `runs` and `compare` give
a program a folder, with its other files, and put `PRELUDE` before it.
"""

import contextlib
import importlib.util
import logging
import os
import shutil
import sys
import types
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fingerprint as fp
from edits import cases, forget_modules, version_of, write

PRELUDE = """\
import glob, json, os, pickle, shutil, sqlite3, subprocess, sys, tempfile, threading
from pathlib import Path
import fingerprint as fp
"""


class Run(NamedTuple):
    result: object
    misses: int
    warnings: list

    @property
    def printed(self):
        return self.result


class _Misses(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += record.getMessage().startswith("miss")


def _execute(code, module, environment):
    shown, log, misses = [], logging.getLogger("fingerprint"), _Misses()
    module.fp, module.show = fp, lambda *values: shown.append(repr(values))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(misses)
    sys.modules["program"] = module
    try:
        with (
            mock.patch.dict(os.environ, environment),
            warnings.catch_warnings(record=True, action="always") as caught,
        ):
            exec(code, vars(module))
    finally:
        del sys.modules["program"]
        log.removeHandler(misses)
        log.setLevel(level)
    ours = [str(item.message) for item in caught if item.category is fp.CacheWarning]
    return Run(shown or vars(module).get("result", shown), misses.count, ours)


def _assert_alike(cached, uncached, program, side):
    assert cached.result == uncached.result, (
        f"{cached.result!r} with the cache and {uncached.result!r} without, from\n"
        + version_of(program, side)
    )


def run_program(program, side=0, cached=True):
    code = compile(version_of(program, side), "program.py", "exec")
    environment = {"FINGERPRINT_DISABLE": "" if cached else "1"}
    return _execute(code, types.ModuleType("program"), environment)


def assert_as_uncached(program):
    """The cached runs of both sides of an edit, once their results are shown to be right."""
    found = []
    for side in (0, 1):
        expected = run_program(program, side, cached=False)
        assert expected.result, "the program shows nothing"
        found.append(run_program(program, side))
        _assert_alike(found[-1], expected, program, side)
    return found


def run(folder, **environment):
    """Run a folder's program.py, as a new process would."""
    path = Path(folder, "program.py")
    module = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("program", path)
    )
    try:
        with (
            contextlib.chdir(folder),
            mock.patch.object(sys, "path", [str(folder), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            found = _execute(compile(path.read_bytes(), path, "exec"), module, environment)
    finally:
        forget_modules(folder)
    assert "result" in vars(module) or found.result, "the program has no result"
    return found


def runs(program, sides, **environment):
    """One run for each side, in one folder. What a run leaves there stays for the next."""
    folder = Path(os.environ["FINGERPRINT_STORE"] + "-project")
    folder.mkdir()
    try:
        found, before = [], set()
        for side in sides:
            files = set(write(program, folder, side, first="program.py"))
            main = folder / "program.py"
            main.write_text(PRELUDE + main.read_text("utf-8"), "utf-8")
            for path in before - files:
                path.unlink()
            before = files
            found.append(run(folder, **environment))
        return found
    finally:
        shutil.rmtree(folder)


def compare(program, sides=(0, 0, 1)):
    """The cached runs, once their results are shown to be right."""
    expected = runs(program, sides, FINGERPRINT_DISABLE="1")
    cached = runs(program, sides)
    for ours, theirs, side in zip(cached, expected, sides, strict=True):
        _assert_alike(ours, theirs, program, side)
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
