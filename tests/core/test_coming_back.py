"""What is stored comes back as it was, or is not stored."""

import collections
import dataclasses
import functools
import inspect
import logging
import pickle
import re
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reruns import compare

import fingerprint as fp
from fingerprint.pickling import values
from fingerprint.report import Refusal


def round_trip(value):
    return pickle.loads(values.dumps(value))


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("some_library")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    fp.treat_as(module, "library", version="1")
    exec(
        "UNSET = object()\n"
        "class Options:\n"
        "    AUTO = object()\n"
        "    def __init__(self, size): self.size = size\n"
        "DEFAULTS = Options(1)",
        vars(module),
    )
    return module


@pytest.mark.parametrize(
    "obj",
    [dataclasses.MISSING, inspect.Parameter.empty, re.I | re.M, functools._NOT_FOUND, logging.root],
    ids=lambda obj: type(obj).__name__,
)
def test_the_standard_librarys_sentinels_keep_their_identity(obj):
    assert round_trip({"held": [obj]})["held"][0] is obj


def test_a_librarys_named_objects_keep_their_identity(library):
    for obj in (library.UNSET, library.Options.AUTO, library.DEFAULTS):
        assert round_trip(obj) is obj
    assert round_trip(library.Options(1)) is not library.DEFAULTS
    assert round_trip(object()) is not library.UNSET


def test_a_name_that_has_been_bound_anew_gives_the_object_as_it_was(library):
    stored = values.dumps(library.DEFAULTS)
    library.DEFAULTS = library.Options(2)
    assert pickle.loads(stored).size == 1


REUSED = {
    "a default factory": """
        import collections
        @fp.cached
        def count(unknown): return collections.defaultdict(lambda: unknown, a=1)
        result = [count(-1)[word] for word in "az"]
        """,
    "a global that is bound anew": """
        scale = 2
        @fp.cached
        def make(): return lambda n, *, more=1: n * scale + more
        times = make()
        scale = 3
        result = times(5), times.__qualname__
        """,
    "functions that share a variable, and call themselves": """
        @fp.cached
        def make():
            import math
            total = 0
            def add(n):
                nonlocal total
                total += math.ceil(n)
                return add(n - 1) if n else total
            return add, lambda: total
        add, read = make()
        result = add(3), read()
        """,
    "a lambda that is left in an attribute": """
        class Model:
            @fp.cached
            def fit(self, slope): self.predict = lambda x: slope * x
        model = Model()
        model.fit(2)
        result = model.predict(4)
        """,
    "a generic model": """
        import pydantic, typing
        T = typing.TypeVar("T")
        class Reply(pydantic.BaseModel, typing.Generic[T]):
            parsed: T
        def parse(kind, value): return Reply[kind](parsed=value)
        @fp.cached
        def make(): return parse(list[int], ["1"])
        result = make().parsed, type(make()) is Reply[list[int]]
        """,
    "a sentinel in a field": """
        import dataclasses
        @fp.cached
        def make(): return vars(dataclasses)["MISS" + "ING"]
        result = make() is dataclasses.MISSING
        """,
}


@pytest.mark.parametrize("program", REUSED.values(), ids=REUSED)
def test_it_is_reused_and_behaves_as_the_original(program):
    first, again = compare(program, (0, 0))
    assert (first.warnings, again.misses) == ([], 0)


@pytest.mark.parametrize("held", ["words", "words[0]"])
def test_a_lambda_sees_later_changes_to_an_argument(held):
    compare(
        f"""
        @fp.cached
        def make(words):
            held = {held}
            return lambda: len(held)
        words = [["a"]]
        count = make(words)
        {held}.append("b")
        result = count()
        """,
        (0, 0),
    )


def test_a_lambda_sees_a_variable_of_the_caller_that_is_bound_anew():
    compare(
        """
        def main():
            size = 1
            read = fp.cached(lambda: lambda: size)()
            size = 2
            return read()
        result = main()
        """,
        (0, 0),
    )


def test_a_lambda_never_gets_the_globals_of_a_twin_module():
    twin = "import fingerprint as fp\nsize = 1\n@fp.cached\ndef make(): return lambda: size\n"
    program = "import a, b\na.make()\nread = b.make()\nb.size = 2\nresult = read()\n"
    compare(f"{program}## a.py\n{twin}## b.py\n{twin}", (0, 0))


class Forgetful(collections.Counter):
    """A `Counter` pickles its items, and none of its attributes."""

    def total_seen(self):
        return self.seen


class Fussy(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


def forgetful():
    counts = Forgetful("aab")
    counts.seen = 3
    return {"counts": [counts]}


def test_a_result_whose_key_would_move_is_not_stored(store):
    job = fp.cached(forgetful)
    with pytest.warns(fp.CacheWarning, match=r"Forgetful\.seen would not come back") as caught:
        assert [job()["counts"][0].seen for _ in range(2)] == [3, 3]
    assert (len(caught), list(store.rglob("*.entry"))) == (1, [])


def test_a_write_whose_key_would_move_is_not_stored():
    first, _ = compare(
        """
        class Slim:
            def __init__(self): self.size, self.table = 1, [2]
            def __getstate__(self): return {"size": self.size}
            def look(self): return self.table
        kept = None
        @fp.cached
        def build():
            global kept
            kept = Slim()
        build()
        result = kept.look()
        """,
        (0, 0),
    )
    assert "Slim.table would not come back" in first.warnings[0]


def test_a_row_that_would_not_come_back_is_refused():
    with pytest.raises(Refusal, match=r"Forgetful\.seen"):
        values.dumps(forgetful())
    with pytest.raises(Refusal, match="Fussy could not be loaded again"):
        values.dumps([Fussy(1, "no")])
    assert round_trip([1]) == [1]


def test_plain_data_and_arrays_are_not_loaded_again(monkeypatch):
    monkeypatch.delattr("fingerprint.pickling.pickler._loaded_again")
    assert round_trip([np.arange(3), np.float32(1), collections.Counter("a")])[0].sum() == 3


def test_threads_pickle_rows_at_once():
    rows = [({"n": n, "ids": np.arange(n % 7)}, ["text"] * (n % 5)) for n in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        assert repr(list(pool.map(round_trip, rows))) == repr(rows)


def _converter(mark):
    return lambda self, text: mark + text + self.end


class Converter:
    end = "!"
    bold = _converter("*")

    @classmethod
    def plain(cls, text):
        return text


def test_a_method_comes_back_whatever_its_function_is_called():
    @fp.cached
    def methods():
        converter = Converter()
        return converter.bold, converter.plain, _converter("_").__get__(converter)

    methods()
    assert not methods.why()
    assert [method("a") for method in methods()] == ["*a!", "a", "_a!"]
