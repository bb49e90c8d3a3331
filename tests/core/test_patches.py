"""What has been put in the place of a library's own code counts."""

import functools
import hashlib
import json
import math
import os
import pathlib
import statistics
from unittest import mock

import pytest

import fingerprint as fp
from fingerprint.hashing.graph import build
from fingerprint.origins.distributions import owner
from support import write


class Doubler:
    def __call__(self, values):
        return 2 * values


def average(values):
    return statistics.mean(values)


def average_with_import(values):
    import statistics

    return statistics.mean(values)


@pytest.mark.parametrize("function", [average, average_with_import])
def test_each_replacement_of_a_library_function_has_its_own_key(function, monkeypatch):
    original = fp.hash_object(function)
    replacements = [
        mock.Mock(return_value=0),
        mock.MagicMock(return_value=1),
        functools.partial(statistics.quantiles, n=2),
        functools.partial(statistics.quantiles, n=4),
        functools.partial(statistics.mean),
        statistics.median,
        max,
        Doubler(),
        functools.cache(lambda values: 0),
    ]
    keys = {original}
    for replacement in replacements:
        monkeypatch.setattr(statistics, "mean", replacement)
        keys.add(fp.hash_object(function))
    monkeypatch.undo()
    assert len(keys) == 1 + len(replacements)
    assert fp.hash_object(function) == original


def test_a_replacement_that_nothing_reads_does_not_count(monkeypatch):
    before = fp.hash_object(average)
    monkeypatch.setattr(statistics, "median", mock.Mock())
    assert fp.hash_object(average) == before


def test_a_librarys_own_aliases_are_not_replacements():
    def use():
        return hashlib.md5, os.path.join, os.getcwd, math.sqrt, json.loads, functools.reduce

    kinds = {part.kind for part in build(use).root.values}
    assert kinds == {"code", "library module"}


@pytest.mark.parametrize(
    "subject",
    [pathlib.Path("a"), [pathlib.PurePosixPath("a")], lambda: pathlib.Path.cwd().top()],
    ids=["instance", "subclass", "made by the code"],
)
def test_a_method_that_is_patched_onto_a_class_counts(subject, monkeypatch):
    keys = {fp.hash_object(subject)}
    for method in (lambda self: 1, lambda self: 2, property(lambda self: 1), mock.Mock()):
        monkeypatch.setattr(pathlib.PurePath, "top", method, raising=False)
        keys.add(fp.hash_object(subject))
    monkeypatch.undo()
    assert len(keys) == 5
    assert fp.hash_object(subject) in keys


def test_a_file_that_two_distributions_claim_counts_by_both_and_by_its_bytes(tmp_path):
    def installed(code, *distributions):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        write(code, root, first="lib/core.py")
        for name, version in distributions:
            folder = root / f"{name}-{version}.dist-info"
            write(f"Name: {name}\nVersion: {version}\n", folder, first="METADATA")
            write("lib/__init__.py,,\nlib/core.py,,\n", folder, first="RECORD")
        return owner(str(root), "lib/__init__.py")

    old, new, fork = ("lib", "1.0"), ("lib", "2.0"), ("other", "1.0")
    assert installed("N = 1", old) == installed("N = 2", old) == ("lib", "1.0", None)
    assert installed("N = 2", old, new) == installed("N = 2", new, old)
    found = [
        installed("N = 1", old),
        installed("N = 2", old, new),
        installed("N = 1", old, new),  # downgraded again
        installed("N = 1", old, fork),
    ]
    assert len(set(found)) == 4
