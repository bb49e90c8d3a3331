"""The watch itself: its record, its cuts, and that a program cannot tell that it is there."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import types
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint import inputs
from fingerprint.inputs import events, places
from fingerprint.inputs.entries import on_entry
from fingerprint.report import Refusal
from fingerprint.runs import Run
from support import FROZEN, python, write

CALL = types.SimpleNamespace(name="work", graph=None)


def record_of(work):
    with inputs.Watch(CALL) as watch, Run((watch,)):
        work()
    return watch.record()


def test_a_call_that_reads_nothing_has_no_record():
    assert record_of(lambda: __import__("wave")) == {}


def test_a_record_is_listed_and_each_change_is_named(here, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    Path("a.txt").write_text("one")

    def work():
        Path("out").write_text(Path("a.txt").read_text() + os.environ["SECRET"])
        os.path.exists("b.txt")

    record = record_of(work)
    assert "hunter2" not in json.dumps(record)
    assert inputs.listing(record) == [
        "read $SECRET",
        "read a.txt",
        "read b.txt (absent)",
        "wrote out",
    ]
    assert inputs.changes(record) == []
    monkeypatch.delenv("SECRET")
    write("## a.txt\ntwo\n## b.txt\n")
    os.remove("out")
    assert {(change.path, change.message) for change in inputs.changes(record)} == {
        ("a.txt", "content changed"),
        ("b.txt", "now exists"),
        ("$SECRET", "no longer set"),
        ("out", "is gone (an output)"),
    }


@pytest.mark.parametrize("edited", [None, "old", "new"])
def test_an_absolute_path_must_hold_in_both_places(here, edited):
    write("## old/a.txt\none\n## new/a.txt\none\n")
    os.chdir("old")
    record = record_of((here / "old/a.txt").read_text)
    os.chdir(here / "new")
    if edited:
        (here / edited / "a.txt").write_text("two")
    assert bool(inputs.changes(record)) == bool(edited)


def test_one_change_among_many_files_is_found(here):
    paths = [Path(f"{n}.txt") for n in range(20)]
    for path in paths:
        path.write_text("one")
    record = record_of(lambda: [path.read_text() for path in paths])
    assert inputs.changes(record) == inputs.changes(record) == []
    paths[7].write_text("two")
    assert [change.path for change in inputs.changes(record)] == ["7.txt"]
    paths[7].unlink()
    assert [change.message for change in inputs.changes(record)] == ["is gone"]


def test_cuts_part_the_record_and_merging_joins_it(here):
    write("## a\none\n## b\ntwo\n")
    with inputs.Watch(CALL) as watch, Run((watch,)):
        cuts = []
        for name in ("a", "", "b", "a"):
            if name:
                Path(name).read_text()
            cuts.append(watch.cut())
    assert [inputs.listing(cut) for cut in cuts] == [["read a"], [], ["read b"], ["read a"]]
    assert inputs.merged(cuts) == watch.record()
    Path("a").write_text("changed")
    with pytest.raises(Refusal, match="a changed while it ran"):
        inputs.merged([cuts[0], record_of(Path("a").read_text)])


def test_a_lazy_load_is_not_charged_with_what_is_read_after_it(here, tally):
    stop = None

    @fp.cached
    def clean(name):
        nonlocal stop
        tally()
        if stop is None:
            stop = Path("stop").read_text()
        return Path(name + ".txt").read_text() + stop

    write("## stop\n## a.txt\none\n## b.txt\ntwo\n")
    clean("a")
    clean("b")
    Path("a.txt").write_text("changed")
    assert (clean("b"), tally.count) == ("two\n", 2)


@pytest.mark.parametrize("is_temporary", [False, True])
def test_a_file_that_a_memo_wrote_is_needed_unless_it_is_temporary(is_temporary, here, tally):
    def make():
        @functools.cache
        def fetch():
            path = Path(tempfile.mkdtemp() if is_temporary else "out", "a.txt")
            if not is_temporary:
                os.mkdir("out")
            path.touch()
            return str(path)

        @fp.cached
        def locate(question):
            tally()
            return fetch()

        return locate

    locate = make()
    locate(1)
    shutil.rmtree(Path(locate(2)).parent)
    path = make()(2)
    assert (tally.count, os.path.exists(path)) == ((2, False) if is_temporary else (3, True))


def test_the_frozen_record_still_holds(here, monkeypatch):
    shutil.copytree(FROZEN / "inputs-v2", here, dirs_exist_ok=True)
    monkeypatch.setenv("FROZEN_LIMIT", "3")
    record = json.loads(Path("record.json").read_text())
    assert inputs.changes(record) == []
    assert inputs.changes({"read": {"a later kind": {"x": None}}})


def test_a_hook_at_the_entry_leaves_a_function_as_it_was():
    def outer(cell):
        def divide(n):
            try:
                return cell / n
            except ZeroDivisionError as error:
                return error.__traceback__.tb_lineno - divide.__code__.co_firstlineno

        return divide

    divide, seen = outer(6), []
    on_entry(divide, lambda frame: seen.append(frame.f_locals["n"]))
    assert (divide(2), divide(0), seen) == (3, 2, [2, 0])


def test_a_program_cannot_tell_that_it_was_watched(here):
    write("""
        import copy, importlib, inspect, os, pickle, queue, threading
        from concurrent.futures import ThreadPoolExecutor
        from os import stat as bound
        import fingerprint as fp

        def facts():
            class Holder:
                stat = os.stat
            hooked = [os.stat, os.getcwd, bound, ThreadPoolExecutor.submit, type(os.environ).__getitem__]
            hooked += [importlib.import_module, threading.Thread.start, queue.Queue._put]
            return (
                [fp.hash_object(function) for function in [*hooked, lambda: (bound(), os.lstat())]],
                [repr(pickle.loads(pickle.dumps(function))).split(" at ")[0] for function in hooked],
                [(function.__name__, function.__doc__, str(inspect.signature(function))) for function in hooked],
                os.stat in os.supports_fd, bound is os.stat, inspect.isbuiltin(os.stat),
                Holder().stat(".").st_ino, copy.deepcopy(os.stat) == os.stat, type(os.environ),
            )

        before = facts()
        assert fp.cached(facts, version=1)() == before == facts()
        assert type(os.stat).__name__ == "StandIn"
    """)
    python("main.py")


@pytest.mark.parametrize(
    "command",
    [["true", "--key=eyJ.hunter2.abc"], ["true", "a/hunter2/b.c"], "true hunter2? 'x$hunter2'"],
)
def test_a_word_that_only_looks_like_a_path_is_not_recorded_in_clear(here, command):
    os.mkdir("a")
    record = record_of(lambda: subprocess.run(command, shell=isinstance(command, str), check=True))
    assert "hunter2" not in json.dumps(record)
    assert inputs.changes(record) == []
    write("## eyJ.hunter2.abc\n## a/hunter2/b.c\n## hunter2x\n")
    assert inputs.changes(record)


def test_a_file_has_one_place_although_the_first_step_is_a_link(here, monkeypatch):
    """As /tmp is on macOS. Only the text of the path matters here."""
    monkeypatch.setattr(events, "_top_links", lambda: {"tmp": "/private/tmp"})
    relative = events.Event(events.READ, events.FILE, "a", cwd="/private/tmp/work")
    assert events.Event(events.MADE, events.FILE, "/tmp/work/a").place == relative.place
    assert places.waiver_of(events.FILE, relative.place, "/", ["/tmp/work/*"])
    assert not places.is_below("/tmpx/work/a", "/private/tmp")


def test_the_folders_of_macos_and_homebrew_are_the_systems():
    assert places.library_folder("/System/Library/Fonts/Helvetica.ttc")
    assert places.library_folder("/opt/homebrew/etc/openssl@3/cert.pem")
    assert not places.library_folder("/System/Volumes/Data/Users/me/rows.csv")


@pytest.mark.parametrize(
    "name", ["hub/models--a--b/1/a.txt", "hub", "hub/*/1/*.txt", "site-packages/a.txt"]
)
def test_a_declared_file_counts_wherever_it_lies(here, name):
    write("## hub/models--a--b/1/a.txt\none\n## site-packages/a.txt\none\n")
    record = record_of(lambda: fp.File(name))
    assert inputs.changes(record) == []
    write("## hub/models--a--b/1/a.txt\ntwo\n## site-packages/a.txt\ntwo\n")
    assert inputs.changes(record)
