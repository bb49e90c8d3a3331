"""Keys and entries of functions without a version, as release 0.2 made them."""

import importlib
import json
import random
import shutil
import sys
import warnings
from pathlib import Path

import pytest

import fingerprint as fp
from frozen.calls_0_2 import SHAPES
from support import FROZEN

# Their entries lack what the call added, so a hit may warn.
ADDING = ("sum", "list", "dict of numbers")


@pytest.fixture
def program(here, monkeypatch):
    """With its variables as a new process has them."""
    monkeypatch.delitem(sys.modules, "frozen.calls_0_2")
    with warnings.catch_warnings(action="error", category=fp.CacheWarning):
        yield importlib.import_module("frozen.calls_0_2")


@pytest.fixture
def released(program, store, monkeypatch):
    shutil.copytree(FROZEN / "store-calls-0.2", store, dirs_exist_ok=True)
    monkeypatch.setenv("FROZEN_SUFFIX", "!")
    program.write_files()


@pytest.fixture
def runs(capsys):
    """How many calls have run since it was last asked."""
    return lambda: capsys.readouterr().out.count("ran")


@pytest.mark.parametrize("shape", SHAPES)
def test_keys_before_and_after_an_overlooked_change(shape, program):
    frozen = json.loads((FROZEN / "keys-0.2.json").read_text())
    expected = frozen["python {}.{}".format(*sys.version_info)][shape]
    assert program.first_and_second_keys(program.SHAPES[shape]) == expected


@pytest.mark.python("3.11")
@pytest.mark.parametrize("words", [("one", "three"), ("three", "one")], ids=["as made", "reversed"])
@pytest.mark.parametrize("shape", SHAPES)
def test_entries_of_overlooked_shapes_are_served(shape, words, program, released, runs):
    if shape in ADDING:
        warnings.simplefilter("ignore", fp.CacheWarning)
    assert [program.SHAPES[shape](word) for word in words] == [word.upper() for word in words]
    assert runs() == 0


@pytest.mark.python("3.11")
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda patch: Path("data.txt").write_text("new"), ("new!", ["a.txt"])),
        (lambda patch: patch.setenv("FROZEN_SUFFIX", "?"), ("text?", ["a.txt"])),
        (lambda patch: Path("folder/a.txt").unlink(), ("text!", [])),
    ],
    ids=["file", "variable", "listing"],
)
def test_an_entry_serves_until_an_input_changes(
    edit, expected, program, released, runs, monkeypatch
):
    assert (program.reads("data"), runs()) == (("text!", ["a.txt"]), 0)
    edit(monkeypatch)
    assert (program.reads("data"), runs()) == (expected, 1)


@pytest.mark.python("3.11")
def test_an_entry_serves_while_its_output_is_there(program, released, runs):
    Path("output.txt").write_text("text")
    assert (program.writes_a_file("text"), runs()) == (4, 0)
    Path("output.txt").unlink()
    assert (program.writes_a_file("text"), runs()) == (4, 1)


@pytest.mark.python("3.11")
def test_entries_repeat_their_writes(program, released, runs):
    assert [program.encode(text) for text in ("the cat", "the dog")] == [[0, 1], [0, 2]]
    assert program.vocabulary == {"the": 0, "cat": 1, "dog": 2}
    ours, uncached = random.Random(0), random.Random(0)
    assert (program.draw(ours), ours.random()) == (uncached.random(), uncached.random())
    assert runs() == 0
