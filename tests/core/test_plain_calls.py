"""The short way to a key gives the key of the long way, or is not taken."""

import logging
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fingerprint as fp
from fingerprint.calls.keys import Keyer
from fingerprint.calls.plain import PlainCall, Shortcut
from fingerprint.explain.snapshot import dumps, from_graph

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


def pair(first, second=2):
    return abs(first), second


@given(st.lists(SCALARS, min_size=1, max_size=2), st.sampled_from([(), ["second"]]))
def test_both_ways_agree(args, ignore):
    keyer = Keyer(pair, ignore, (), None)
    shortcut = Shortcut(keyer)
    shortcut.call((0,), {})
    short, full = shortcut.call(tuple(args), {}), keyer.call(tuple(args), {})
    assert ignore or type(short) is PlainCall
    assert (short.key, short.part_digests()) == (full.key, full.part_digests())
    if not ignore:
        assert short.snapshot() == dumps(from_graph(full.graph))


def other(first, second=2):
    return -first, second


CHANGES = {
    "a default": lambda function, patch: patch.setattr(function, "__defaults__", (True,)),
    "the code": lambda function, patch: patch.setattr(function, "__code__", other.__code__),
    "the name": lambda function, patch: patch.setattr(function, "__name__", "renamed"),
    "an attribute": lambda function, patch: patch.setattr(function, "mark", 1, raising=False),
    "a new global": lambda function, patch: patch.setitem(vars(sys.modules[__name__]), "abs", str),
    "a pin": lambda function, patch: fp.pin(function, "stand-in"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_function_is_seen(monkeypatch, caplog, change):
    job = fp.cached(pair)
    assert [job(-1), job(-1)] == [(1, 2)] * 2
    before = job.key(-1)
    try:
        change(pair, monkeypatch)
        with caplog.at_level(logging.INFO, "fingerprint"):
            assert job(-1) == pair(-1)
        assert caplog.messages == [f"miss pair {job.key(-1)}"]
        assert job.key(-1) != before
    finally:
        fp.unpin(pair)


@pytest.mark.parametrize("argument", [[1], "long" * 2000])
def test_other_arguments_take_the_long_way(argument):
    shortcut = Shortcut(Keyer(pair, (), (), None))
    shortcut.call((0,), {})
    assert type(shortcut.call((argument,), {})) is not PlainCall


def test_a_function_that_only_assigns_a_global_takes_the_long_way():
    def note(n):
        global NOTED
        NOTED = n

    job = fp.cached(note)
    for n in (1, 2, 1):
        job(n)
        assert n == NOTED


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, /: 0,
        lambda a, *rest: 0,
        lambda a, b, *, c=1: 0,
        lambda a, b, **more: 0,
        lambda self, b: 0,
    ],
)
@pytest.mark.parametrize("ignore", [(), ["a"]])
def test_both_ways_agree_for_any_signature(function, ignore):
    keyer = Keyer(function, set(ignore) & set(function.__code__.co_varnames), (), None)
    shortcut = Shortcut(keyer)
    for args in [(1, 2), (3, 4)]:
        assert shortcut.call(args, {}).key == keyer.call(args, {}).key
