"""The general rule: a file counts if a row's value, or a library's first argument, names it."""

import ctypes
import os
import sys
import time
import types
from pathlib import Path

import pytest
import regex

from fingerprint import inputs
from fingerprint.inputs import context
from fingerprint.runs import Run
from support import write

CALL = types.SimpleNamespace(name="work", graph=None)


def listing_of(work):
    with inputs.Watch(CALL) as watch, Run((watch,)):
        work()
    return inputs.listing(watch.record())


@pytest.fixture
def files(here):
    write("## a\none\n## docs/b.txt\ntwo\n")
    time.sleep(0.03)  # until the folder's listing can be trusted


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("a", "a"),
        ("./docs/b.txt", "docs/b.txt"),
        (Path("a"), "a"),
        ((1, "a"), "a"),
        ([{"bytes": None, "path": "docs/b.txt"}], "docs/b.txt"),
        ("docs", None),
        ("docs/c.txt", None),
        (["", "a\0", "a word", b"a", 1.5, object()], None),
    ],
)
def test_a_value_counts_if_it_names_a_file(files, value, read):
    assert listing_of(lambda: inputs.mention([value])) == ([f"read {read}"] if read else [])


def test_an_absolute_name_counts(files, here):
    name = (here / "a").as_posix()
    assert listing_of(lambda: inputs.mention([name])) == [f"read {name}"]


def test_a_file_that_the_row_only_wrote_is_no_input(files):
    def row():
        Path("a").write_text("new")
        inputs.mention(["a"])

    assert listing_of(row) == ["wrote a"]


def test_a_file_that_was_made_between_two_rows_counts(files):
    def rows():
        inputs.mention(["late"])
        with inputs.unwatched():
            Path("late").touch()
        time.sleep(0.001)
        inputs.mention(["late"])

    assert listing_of(rows) == ["read late"]


def test_ordinary_text_is_not_looked_for(files, monkeypatch):
    asked = []
    monkeypatch.setattr(context, "_stat", lambda path: asked.append(path) or os.stat(path))
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:  # a listing is not renewed at once
        asked.clear()
        inputs.mention(["a word", "either/or", "/r/python", "https://example.org/a", ""])
        if set(asked) <= {"."}:
            break
    assert set(asked) <= {"."}


def test_the_first_argument_of_native_code_counts_from_3_12(files):
    native = ctypes.cdll.msvcrt._access if os.name == "nt" else ctypes.CDLL(None).access

    def work():
        for _ in range(1000):
            native(b"absent", 0)
        native(b"docs/b.txt", 0)
        len("a"), os.path.basename("a"), "a".upper(), [].append("a"), (lambda name: name)("a")

    expected = ["read docs/b.txt"] if sys.version_info >= (3, 12) else []
    assert listing_of(work) == listing_of(work) == expected


def test_a_method_of_a_library_counts_and_a_call_that_rested_is_heard_again(files):

    scanner = regex.Scanner([("x", None)])

    def scan(text, times):
        for _ in range(times):
            scanner.scan(text)

    assert listing_of(lambda: scan("text", 1000)) == []
    assert listing_of(lambda: scan("a", 1)) == (["read a"] if sys.version_info >= (3, 12) else [])


def test_rows_that_append_to_a_log_share_one_record(here):
    with inputs.Watch(CALL) as watch, Run((watch,)):
        cuts = []
        for _ in range(3):
            with open("log", "a") as log:
                log.write(".")
            cuts.append(watch.cut())
    assert cuts[0] == {} and cuts[1] is cuts[2]
