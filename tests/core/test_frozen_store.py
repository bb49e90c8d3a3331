"""What earlier releases stored, opened by this one."""

import json
import os
import pickle
import shutil
import tempfile
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner
from core.test_upkeep import TWINS

import fingerprint as fp
from fingerprint.cli import command
from fingerprint.explain.snapshot import dumps
from fingerprint.store import contents
from fingerprint.store.layout import Address, group_of
from fingerprint.store.stores import open_store
from frozen import programs_v2
from support import FROZEN, running


def cache(*arguments):
    return json.loads(CliRunner().invoke(command, ["cache", *arguments, "--json"]).stdout)


def test_a_pickle_loads_although_the_classes_that_it_names_have_moved():
    values = pickle.loads((FROZEN / "moved-v1.pickle").read_bytes())
    snapshot, difference, warning, decorator, *_ = values
    assert [change.message for change in fp.diff(snapshot, {"size": 4})] == ["3 → 4"]
    assert difference == fp.diff([1], [2])
    assert type(warning) is fp.CacheWarning
    assert decorator is fp.cached


@pytest.fixture
def second_store(here, store, monkeypatch, capsys):
    """The world as it was when store-v2 was made. No function may run in it."""
    shutil.copytree(FROZEN / "store-v2", store, dirs_exist_ok=True)
    monkeypatch.setenv("FROZEN_SUFFIX", "!")
    Path("folder").mkdir()
    Path("folder/a.txt").touch()
    Path("output.txt").write_text("text")
    with warnings.catch_warnings(action="error"):
        yield
    assert capsys.readouterr().out == ""


def test_entries_with_inputs_open_and_are_checked(second_store):
    for text in ("one", "three"):
        Path("data.txt").write_text(text)
        assert programs_v2.reads("data.txt") == (f"{text}!", ["a.txt"])
    Path("data.txt").write_text("another")
    assert [change.path for change in programs_v2.reads.why("data.txt")] == ["data.txt"]


def test_an_entry_with_an_output_opens_and_is_checked(second_store):
    assert programs_v2.writes_a_file("text") == 4
    Path("output.txt").unlink()
    assert [change.path for change in programs_v2.writes_a_file.why("text")] == ["output.txt"]


def test_an_entry_with_writes_opens_and_applies_them(second_store):
    words = ["a"]
    assert (programs_v2.appends(words, "b"), words) == (2, ["a", "b"])


def test_a_signed_variant_opens_with_its_secret_alone(second_store, monkeypatch):
    monkeypatch.setenv("FINGERPRINT_SECRET", "frozen")
    assert programs_v2.signed() == "!"
    monkeypatch.setenv("FINGERPRINT_SECRET", "another")
    assert programs_v2.signed.why()


def test_the_commands_read_the_second_store(second_store):
    assert programs_v2.watched(1) == {"n": 1}
    assert cache("verify") == {"checked": 6, "damaged": []}
    assert [change["path"] for change in cache("why", "reads")["changes"]] == ["data.txt"]
    assert [row["hits"] for row in cache("stats", "signed")] == [1]
    assert cache("clear", "--old")["removed"] == []


def store_as_the_first_release(function, result, full_name):
    address = Address(group_of(function.__name__), function.key())
    snapshot = dumps(fp.snapshot(function))
    with tempfile.TemporaryDirectory() as work:
        fields = {"function": full_name}
        contents.save(open_store(None).local, address, work, result, fields, snapshot)


def test_old_entries_and_what_came_of_them_can_be_renewed(here):
    Path("data.txt").write_text("new")

    @fp.cached
    def read():
        return Path("data" + ".txt").read_text()

    shout = fp.cached(lambda: read().upper())
    unrelated = fp.cached(lambda: 1)
    store_as_the_first_release(read, "old", "read")
    assert (read(), shout(), unrelated()) == ("old", "OLD", 1)
    assert len(cache("clear", "--old")["removed"]) == 2
    assert (shout(), bool(unrelated.why())) == ("NEW", False)


def test_a_refresh_replaces_an_old_entry_for_good(here):
    read = fp.cached(lambda: os.environ["FROZEN_SUFFIX"])
    store_as_the_first_release(read, "old", "read")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FROZEN_SUFFIX", "one")
        assert [read(), read.refresh(), read()] == ["old", "one", "one"]
        patch.setenv("FROZEN_SUFFIX", "two")
        assert read() == "two"


def test_an_old_entry_of_a_function_that_changes_state_is_a_miss():
    seen = []

    @fp.cached
    def note():
        seen.append(1)
        return len(seen)

    store_as_the_first_release(note, "old", "note")
    assert (note(), seen) == (1, [1])


@pytest.mark.parametrize(("with_class", "served"), [(True, False), (False, True)])
def test_an_old_entry_of_a_twin_is_a_miss_if_it_names_that_modules_classes(with_class, served):
    with running(TWINS) as (first, second):
        result = first.__wrapped__() if with_class else "plain"
        store_as_the_first_release(first, result, "first.make")
        assert type(first()) is type(result)
        assert type(second()).__module__ == ("builtins" if served else "second")
