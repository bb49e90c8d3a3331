"""What the decorators put in a key."""

import asyncio
import functools
import inspect
import logging
import os
import pickle
import sqlite3
import time
from pathlib import Path

import cloudpickle
import pydantic
import pytest

import fingerprint as fp
from fingerprint.rules import files
from support import assert_differ, assert_same, cases, python, running, spy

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
    step(1)
    step(1)
    step(n for n in [])
    assert (tally.count, list(store.iterdir())) == (3, [])
    assert step.key(1) == fp.cached(step.__wrapped__).key(1)


def test_hits_and_misses_are_logged(caplog):
    with caplog.at_level(logging.INFO, "fingerprint"):
        double(1)
        double(1)
    assert caplog.messages == [f"{what} double {double.key(1)}" for what in ("miss", "hit")]


def test_bad_decorations_are_refused():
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


def test_the_environment_counts_when_it_is_declared(monkeypatch):
    step = fp.cache_key(depends=[os.environ])(lambda: 1)
    before = step.key()
    monkeypatch.setenv("MODE", "fast")
    assert step.key() != before


@pytest.mark.parametrize("decorator", ["passing", "contextlib.contextmanager(lambda: (yield))()"])
def test_version_looks_under_a_decorator(decorator):
    program = f"""
        import contextlib, functools, fingerprint as fp
        passing = lambda f: functools.wraps(f)(lambda: f())
        LIMIT = {{}}
        @fp.cache_key(version=1)
        @{decorator}
        def step(): return LIMIT + {{}}
        obj = step.key()
    """
    assert_same(program.format(1, "<<1 ~ 2>>"))
    assert_differ(program.format("<<1 ~ 2>>", 1))


def test_a_default_that_is_replaced_in_place_is_seen():
    step = fp.cached(lambda n=1: n)
    assert step() == 1
    step.__wrapped__.__defaults__ = (2,)
    assert (step(), step(1)) == (2, 1)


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
    path = Path("corpus")
    path.write_bytes(bytes(3 << 20))
    opened = spy(monkeypatch, files, "opened")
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


def test_ignore_does_not_drop_an_argument_that_a_decorator_moves():
    def connected(function):
        return functools.wraps(function)(lambda *args: function("connection", *args))

    query = fp.cached(ignore=["db"])(connected(lambda db, table, limit=5: table))
    assert [query("users", 1), query("orders", 1)] == ["users", "orders"]


def test_version_tells_instances_apart():
    class Step:
        def __init__(self, reduce):
            self.reduce = reduce

        def prepare(self, rows):
            return rows

        @fp.cached(version=1)
        def run(self, rows):
            return self.reduce(self.prepare(rows))

    class Negated(Step):
        def prepare(self, rows):
            return [-n for n in rows]

    assert [step.run([1, 2]) for step in (Step(min), Step(max), Negated(max))] == [1, 2, -1]


def test_a_method_of_a_pydantic_model():
    class Model(pydantic.BaseModel):
        scale: int

        @fp.cached
        def apply(self, n):
            return n * self.scale

    assert [Model(scale=scale).apply(2) for scale in (1, 2)] == [2, 4]


def test_why_compares_with_the_nearest_call():
    assert [change.message for change in double.why(1)] == ["no stored call to compare with"]
    double(1, 5)
    double(7, 9)
    double(8, 8)
    assert not double.why(1, 5)
    assert [(change.path, change.message) for change in double.why(1, 6)] == [
        ("double → times", "5 → 6")
    ]


def test_refresh_and_clear(tally):
    def count():
        tally()
        return tally.count

    # Lambdas share a name, so only their code tells `clear` whose entries are whose.
    step, other = fp.cached(lambda: count()), fp.cached(lambda: tally())
    assert [step(), step(), step.refresh(), step(), other()] == [1, 1, 2, 2, None]
    assert (step.clear(), step(), other(), tally.count) == (1, 4, None, 4)


def test_a_class_with_a_cached_method_travels_with_its_key():
    class Scaler:
        factor = 2

        @fp.cached
        def apply(self, n):
            return super().__sizeof__() and n * self.factor

    code = (
        "import pickle; apply = pickle.loads(bytes.fromhex(input())); print(apply.key(1), apply(1))"
    )
    sent = cloudpickle.dumps(Scaler().apply).hex()
    assert python("-c", code, input=sent).stdout == f"{Scaler().apply.key(1)} 2\n"


@pytest.mark.parametrize("ignore", [["calls"], []])
def test_a_cached_closure_travels_with_its_key(ignore):
    calls = []

    @fp.cached(ignore=ignore)
    def step(n):
        calls.append(n)
        return n and step(n - 1)

    step(1)
    assert pickle.loads(cloudpickle.dumps(step)).key(1) == step.key(1)


REACHED_UNDER_A_VERSION = {
    "a helper's default": "def helper(limit=DATA): return limit\nuse = helper",
    "a class's method": "class Cutter:\n def cut(self): return DATA\ndef use(): return Cutter().cut()",
    "a class's attribute": "class Cutter:\n limit = DATA\ndef use(): return Cutter().limit",
    "a field's factory": (
        "import dataclasses as d\n@d.dataclass\nclass Row:\n n: int = d.field(default_factory=lambda: DATA)"
        "\ndef use(): return Row()"
    ),
    "a path, whose content is read on a second walk": "import pathlib\nP = pathlib.Path(str(DATA))\ndef use(): return P, use.__doc__",
    "a library's function": "use = [min, max][DATA]",
    "the project's function": "def a(): return 1\ndef b(): return 2\nuse = [a, b][DATA]",
}


@cases(REACHED_UNDER_A_VERSION)
def test_version_keeps_all_the_data_that_code_reaches(program):
    program = f"import fingerprint as fp\nDATA = DATUM\n{program}\n"
    program += "@fp.cache_key(version=1)\ndef step(): return use(), CODE\nobj = step.key()"
    assert_differ(program.replace("DATUM", "<<0 ~ 1>>").replace("CODE", "0"))
    assert_same(program.replace("DATUM", "0").replace("CODE", "<<0 ~ 1>>"))


def test_twin_modules_each_get_their_own_classes():
    twin = "import dataclasses, fingerprint as fp\n@dataclasses.dataclass\nclass Token: text: str\n"
    twin += "parse = fp.cached(lambda text: Token(text))\n"
    with running(f"import a, b\nobj = a, b\n## a.py\n{twin}## b.py\n{twin}") as modules:
        assert [type(module.parse("x")) for module in modules] == [m.Token for m in modules]
