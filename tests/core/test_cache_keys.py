"""What the decorators put in a key."""

import asyncio
import functools
import inspect
import logging
import os
import pickle
import sqlite3
import threading
import time
from pathlib import Path

import cloudpickle
import pytest
from support import assert_differ, assert_same, running

import fingerprint as fp
from fingerprint.rules import files

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@fp.cached
def double(n: int, times: int = 2) -> int:
    """Twice."""
    return n * times


def test_the_function_looks_as_it_did():
    assert (double.__name__, double.__doc__, double(2)) == ("double", "Twice.", 4)
    assert inspect.signature(double) == inspect.signature(double.__wrapped__)
    assert pickle.loads(pickle.dumps(double)) is double


def test_arguments_are_bound_with_their_defaults():
    assert double.key(1) == double.key(n=1) == double.key(1, 2) == double.key(times=2, n=1)
    assert len({double.key(1), double.key(True), double.key(1, 3), double.key(2, 1)}) == 4
    assert double.key({1: 1, 2: 2}) != double.key({2: 2, 1: 1})
    with pytest.raises(TypeError, match="missing"):
        double.key()


def test_cache_key_stores_nothing(store, tally):
    step = fp.cache_key(lambda n: tally())
    step(1), step(1), step(n for n in [])
    assert (tally.count, list(store.iterdir())) == (3, [])
    assert step.key(1) == fp.cached(step.__wrapped__).key(1)


def test_hits_and_misses_are_logged(caplog):
    with caplog.at_level(logging.INFO, "fingerprint"):
        double(1), double(1)
    assert caplog.messages == [f"{what} double {double.key(1)}" for what in ("miss", "hit")]


def test_bad_decorations_are_refused():
    def rows():
        yield

    async def stream():
        yield

    for function in (rows, stream):
        with pytest.raises(TypeError, match="generator function"):
            fp.cached(function)
    with pytest.raises(ValueError, match="'nmu_proc', which is neither"):
        fp.cached(ignore=["nmu_proc"])(lambda num_proc: 1)
    with pytest.raises(TypeError, match="store="):
        fp.cached("folder")


def test_ignore_names_parameters_and_captured_variables():
    db, scale = sqlite3.connect(":memory:"), 1

    def helper():
        return db

    @fp.cache_key(ignore=["workers", "db"])
    def load(n, workers=db):
        return db, helper(), scale

    first = load.key(1)
    assert first == load.key(1, workers=8) != load.key(2)
    assert fp.hash_object(lambda: load(1))
    with pytest.raises(fp.UnhashableError):
        fp.hash_object(lambda: (load(1), db))
    scale = 2
    assert load.key(1) != first


def test_depends_is_read_on_every_call(here, monkeypatch):
    Path("words").write_text("a")
    step = fp.cache_key(depends=["v1", fp.File("words"), lambda: os.getenv("MODE")])(lambda: 1)
    outer = fp.cache_key(lambda: step())
    keys = {(step.key(), outer.key())}
    Path("words").write_text("b")
    keys.add((step.key(), outer.key()))
    monkeypatch.setenv("MODE", "fast")
    keys.add((step.key(), outer.key()))
    assert [len(set(column)) for column in zip(*keys, strict=True)] == [3, 3]


VERSIONED = """
import fingerprint as fp
LIMIT = {limit}
def helper(): return {helper}
@fp.cache_key(version={version})
def {name}(): return {body}
obj = {name}.key()
"""


def test_version_stands_in_for_code_and_not_for_data():
    plain = {"limit": 1, "helper": "LIMIT", "version": 1, "name": "step", "body": "helper()"}
    for edit in ({"body": "<<helper() ~ LIMIT + 1>>"}, {"helper": "LIMIT<<~ * 2>>"}):
        assert_same(VERSIONED.format(**plain | edit))
    for edit in ({"limit": "<<1 ~ 2>>"}, {"version": "<<1 ~ 2>>"}, {"name": "<<a ~ b>>"}):
        assert_differ(VERSIONED.format(**plain | edit))


def test_version_keeps_a_factorys_products_apart():
    def make(transform):
        @fp.cached(version=1)
        def step(n):
            return transform(n)

        return step

    assert [make(lambda n: n + 1)(1), make(lambda n: n + 2)(1)] == [2, 3]


def test_an_inner_function_counts_by_its_code_and_not_its_store():
    program = "import fingerprint as fp\n{}\ndef inner(): return {}\nobj = fp.cached(lambda: inner()).key()"
    assert_same(program.format("<<~ @fp.cached(store='elsewhere')>>", 1))
    assert_differ(program.format("@fp.cached", "<<1 ~ 2>>"))


def test_a_decorator_in_between_may_tell_a_default_from_a_given_value():
    def boosted(function):
        @functools.wraps(function)
        def wrapper(**options):
            return function(**{"n": 5} | options)

        return wrapper

    step = fp.cached(boosted(lambda n=1: n))
    assert (step(), step(n=1)) == (5, 1)


def test_a_path_counts_by_content_and_a_string_does_not(here):
    path = Path("corpus")
    path.write_text("one")
    before, status = (double.key([path]), double.key("corpus")), path.stat()
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (double.key([path]) == before[0], double.key("corpus") == before[1]) == (False, True)


def test_a_big_file_is_read_again_only_when_it_changes(here, monkeypatch):
    path, opened = Path("corpus"), []
    path.write_bytes(bytes(3 << 20))
    monkeypatch.setattr(
        files, "open", lambda *a, real=open, **k: opened.append(a) or real(*a, **k), raising=False
    )
    assert double.key(path) == double.key(path)
    assert len(opened) == 1
    before, status = double.key(path), path.stat()
    path.write_bytes(b"x" + bytes((3 << 20) - 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert double.key(path) != before


class Loader:
    def __init__(self, limit):
        self.limit, self.db, self.started, self.calls = (
            limit,
            sqlite3.connect(":memory:"),
            time.time(),
            0,
        )

    @fp.cached
    def cut(self, text):
        self.calls += 1
        return text[: self.limit]

    @fp.cached
    def twice(self, text):
        return self.cut(text) * 2

    @fp.cached
    @classmethod
    def name(cls):
        return cls.__name__

    @staticmethod
    @fp.cached
    def size(text):
        return len(text)


def test_a_method_is_keyed_by_what_it_reads():
    first, second = Loader(1), Loader(1)
    assert (
        first.cut.key("ab")
        == second.cut.key("ab")
        == Loader.cut.key(first, "ab")
        != Loader(2).cut.key("ab")
    )
    assert [first.cut("ab"), first.cut("ab"), second.cut("ab"), second.twice("ab")] == [
        "a",
        "a",
        "a",
        "aa",
    ]
    assert (first.calls, second.calls, Loader.name(), first.size("ab")) == (1, 0, "Loader", 2)
    first.limit = 2
    assert [change.path for change in first.cut.why("ab") if "limit" in change.path] == [
        "cut → self.limit"
    ]
    assert first.cut("ab") == "ab"


def test_async_functions_and_methods(tally):
    class Client:
        @fp.cached
        async def fetch(self, n):
            tally()
            return n

    async def main():
        return [await Client().fetch(1), await Client().fetch(1), await Client().fetch.refresh(1)]

    assert inspect.iscoroutinefunction(Client().fetch)
    assert (asyncio.run(main()), tally.count) == ([1, 1, 1], 2)


STATEFUL = """
import fingerprint as fp, pathlib, sqlite3
calls, memo, model, SCALE, LOG = 0, {}, None, 1, pathlib.Path("log")
@fp.cached
def obj(n, seen=[]):
    global calls, model
    calls += 1
    seen.append(n)
    model = model or sqlite3.connect(":memory:") and {MODEL}
    with open(LOG, "a") as log: log.write("x")
    return memo.setdefault((n, SCALE), n * SCALE)
"""


@pytest.mark.parametrize("model", ["[1, 2]", "sqlite3.connect(':memory:')"])
def test_the_calls_own_changes_cause_no_miss(model):
    with running(STATEFUL.replace("{MODEL}", model)) as step:
        assert [step(1), step(2), step(1), step(2), step(3), step(1)] == [1, 2, 1, 2, 3, 1]
        assert step.__wrapped__.__globals__["calls"] == 3


def test_a_change_from_outside_causes_one():
    with running(STATEFUL.replace("{MODEL}", "[1]")) as step:
        state = step.__wrapped__.__globals__
        assert step(1) == 1
        state["SCALE"] = 5
        assert (step(1), step(1), state["calls"]) == (5, 5, 2)
        state["memo"][1, 5] = "planted"
        assert step(1) == "planted"


def test_cache_key_also_sees_past_its_own_changes():
    calls = []
    step = fp.cache_key(lambda n: calls.append(n))
    before = step.key(1)
    step(1)
    assert step.key(1) == before


def test_recursion_with_a_counter_computes_each_value_once():
    calls = []

    @fp.cached
    def fib(n):
        calls.append(n)
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    assert (fib(15), len(calls)) == (610, 16)


def test_a_mutated_argument_is_another_argument():
    grow = fp.cached(lambda rows: rows.append(1) or len(rows))
    rows = []
    assert [grow(rows), grow(rows)] == [1, 2]


def test_a_result_is_not_stored_if_its_inputs_moved_under_it(here):
    scale, path, gate = 1, Path("input"), threading.Barrier(2)
    path.write_text("old")

    @fp.cached(ignore=["gate"])
    def read(source):
        gate.wait(), gate.wait()
        return source.read_text() * scale

    def meanwhile(change):
        gate.wait(), change(), gate.wait()

    def rescale():
        nonlocal scale
        scale = 2

    for change, name in ((rescale, "scale"), (lambda: path.write_text("new"), "input")):
        threading.Thread(target=meanwhile, args=[change]).start()
        with pytest.warns(fp.CacheWarning, match=f"{name} changed while it ran"):
            read(path)
    assert read.clear() == 0


def test_why_compares_with_the_nearest_call():
    assert [change.message for change in double.why(1)] == ["no stored call to compare with"]
    double(1, 5), double(7, 9), double(8, 8)
    assert not double.why(1, 5)
    assert [(change.path, change.message) for change in double.why(1, 6)] == [
        ("double → times", "5 → 6")
    ]


def test_refresh_and_clear(tally):
    step, other = fp.cached(lambda: tally() or tally.count), fp.cached(lambda: tally())
    assert [step(), step(), step.refresh(), step(), other()] == [1, 1, 2, 2, None]
    assert (step.clear(), step(), other(), tally.count) == (1, 4, None, 4)


def test_a_cached_closure_travels_with_its_key():
    calls = []

    @fp.cached(ignore=["calls"])
    def step(n):
        calls.append(n)
        return n and step(n - 1)

    step(1)
    assert pickle.loads(cloudpickle.dumps(step)).key(1) == step.key(1)
