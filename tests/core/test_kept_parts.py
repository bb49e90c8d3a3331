"""A call that takes over its function's part of the key gives what a new walk gives."""

import builtins
import json
import math
import os
import pickle
import random
import re
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fingerprint as fp
from fingerprint.calls.keys import Keyer
from fingerprint.explain.snapshot import dumps, dumps_graph, from_graph
from fingerprint.hashing import registry
from fingerprint.origins import libraries
from fingerprint.rules.code import hooks
from fingerprint.state import reuse

SOURCE = """
import json, math, os, re
from math import floor
import helpers

WORD, STOP, SCALE, TABLE = re.compile(r"\\w+"), {"a", "the"}, 1, {1: [0.0, (2, [3])]}

def words(text, most=5):
    return [word for word in WORD.findall(text) if word not in STOP][:most]

def padded(n, *, by=1):
    return n + by

def make(offset):
    def shifted(n):
        return n + offset
    return shifted

shifted = make(1)

def odd(n):
    return n > 0 and not odd(n - 1)

def encode(text):
    return json.JSONDecoder, text.shout() if text is None else text

def work(n, extra=None):
    if n == "later":
        return LATER, os.path.join, json.dumps, encode, helpers.LIMIT
    return abs(floor(math.sqrt(n))) * SCALE, words("a b"), shifted(padded(n)), odd(n), TABLE[1][0]
"""


@pytest.fixture
def module(monkeypatch):
    helpers, made = types.ModuleType("helpers"), types.ModuleType("kept_parts")
    helpers.LIMIT = 1
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    monkeypatch.setitem(sys.modules, "kept_parts", made)
    exec(SOURCE, vars(made))
    monkeypatch.setattr(registry, "_users", {})
    monkeypatch.setattr(libraries, "_sides", {})
    yield made
    for pinned in (made.STOP, math, made.words):
        fp.unpin(pinned)
    libraries._found.clear()


def warm(function, ignore=()):
    keyer = Keyer(function, ignore, (), None)
    for _ in range(3):
        call = keyer.call((0,), {})
    assert call.graph.part
    return keyer


def assert_as_new(keyer, *args):
    kept = keyer.call(args, {})
    new = Keyer(keyer.function, keyer.ignores.names, (), None).call(args, {})
    assert not new.graph.part
    assert (kept.key, kept.part_digests()) == (new.key, new.part_digests())
    assert dumps_graph(kept.graph) == dumps(from_graph(new.graph))
    assert [node.digest for node in kept.graph.subjects] == [n.digest for n in new.graph.subjects]
    return kept


def other(text, most=5):
    return []


def set_cell(function, value):
    function.__closure__[0].cell_contents = value


def rekey(table):
    table[True] = table.pop(1)


CHANGES = {
    "code": lambda m, patch: patch.setattr(m.words, "__code__", other.__code__),
    "name": lambda m, patch: patch.setattr(m.words, "__name__", "renamed"),
    "default": lambda m, patch: patch.setattr(m.words, "__defaults__", (5.0,)),
    "keyword default": lambda m, patch: patch.setitem(m.padded.__kwdefaults__, "by", True),
    "attribute": lambda m, patch: patch.setattr(m.words, "mark", 1, raising=False),
    "all attributes": lambda m, patch: patch.setattr(m.odd, "__dict__", {"mark": 1}),
    "cell": lambda m, patch: set_cell(m.shifted, 1.0),
    "equal global": lambda m, patch: patch.setattr(m, "SCALE", True),
    "deleted global": lambda m, patch: patch.delitem(vars(m), "SCALE", raising=False),
    "absent global": lambda m, patch: patch.setattr(m, "LATER", 1, raising=False),
    "hidden builtin": lambda m, patch: patch.setattr(m, "abs", round, raising=False),
    "new builtin": lambda m, patch: patch.setattr(builtins, "LATER", 2, raising=False),
    "helper": lambda m, patch: patch.setattr(m, "odd", m.make(3)),
    "pattern": lambda m, patch: patch.setattr(m, "WORD", re.compile(r"\w+", re.ASCII)),
    "member": lambda m, patch: m.STOP.symmetric_difference_update({"a", "an"}),
    "equal key": lambda m, patch: rekey(m.TABLE),
    "equal item": lambda m, patch: m.TABLE[1].__setitem__(0, -0.0),
    "item in a tuple": lambda m, patch: m.TABLE[1][1][1].append(4),
    "project's module": lambda m, patch: patch.setattr(m.helpers, "LIMIT", 2),
    "library's builtin": lambda m, patch: patch.setattr(math, "sqrt", lambda n: n**0.5),
    "library's function": lambda m, patch: patch.setattr(json, "dumps", other),
    "library's submodule": lambda m, patch: patch.setattr(os.path, "join", joined(os.path.join)),
    "library's class": lambda m, patch: patch.setattr(json.JSONDecoder, "shout", other, False),
    "class out of sight": lambda m, patch: patch.setattr(json.JSONEncoder, "shout", other, False),
    "library's state": lambda m, patch: patch.setitem(hooks._state_rules, "math", lambda: {"a": 1}),
    "pin": lambda m, patch: fp.pin(m.STOP, "stand-in"),
    "pinned module": lambda m, patch: fp.pin(math, "stand-in"),
    "rule": lambda m, patch: fp.register(re.Pattern)(lambda pattern: 1),
    "treated library": lambda m, patch: fp.treat_as("math", "library", version="2"),
    "treated project": lambda m, patch: fp.treat_as("helpers", "library", version="2"),
}


def joined(join):
    return lambda *parts: join(*parts)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("argument", [1, [1]], ids=["scalar", "list"])
def test_each_change_is_seen(module, change, argument):
    keyer = warm(module.work)
    before = keyer.call((argument,), {})
    assert before.graph.part
    with pytest.MonkeyPatch.context() as patch:
        change(module, patch)
        assert assert_as_new(keyer, argument).key != before.key


@pytest.mark.parametrize("seed", range(8))
def test_random_edits(module, seed):
    chance, keyer, kept = random.Random(seed), warm(module.work, ["extra"][: seed % 2]), 0
    with pytest.MonkeyPatch.context() as patch:
        for _ in range(40):
            if chance.random() < 0.15:
                chance.choice(list(CHANGES.values()))(module, patch)
            elif chance.random() < 0.1:
                patch.undo()
            argument = chance.choice([1, "text", module.STOP, [module.words], {"a": module.TABLE}])
            kept += bool(assert_as_new(keyer, argument).graph.part)
    assert kept


def pair(first, second=2):
    return math.sqrt(first), second


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@given(st.lists(SCALARS | st.just("long" * 2000), min_size=1, max_size=2))
def test_any_scalars(args):
    assert assert_as_new(warm(pair), *args).graph.part


def test_an_argument_can_reveal_what_the_part_hides(module):
    keyer = warm(module.work)
    before = assert_as_new(keyer, lambda: module.work.__doc__).key
    module.words.__doc__ = "new"
    assert assert_as_new(keyer, lambda: module.work.__doc__).key != before


def test_a_snapshot_follows_the_working_directory(monkeypatch, tmp_path):
    keyer = warm(pair)
    for folder in (os.path.dirname(__file__), tmp_path):
        monkeypatch.chdir(folder)
        assert_as_new(keyer, 1)


def test_the_part_stays_out_of_a_pickle():
    keyer = warm(pair)
    assert pickle.loads(pickle.dumps(keyer)).key(1) == keyer.key(1)


@pytest.mark.parametrize("write", ["heapq.heappush(SEEN, n)", "SEEN.append(n)", "LAST = n"])
def test_a_write_after_quiet_calls_is_repeated(module, write):
    source = f"""
import heapq
SEEN, LAST = [], 0
def note(n):
    global LAST
    if n > 5:
        {write}
    return len(SEEN), LAST
"""

    def program(decorate):
        exec(source, vars(module))
        note = decorate(module.note)
        return [note(n) for n in (1, 2, 3, 4, 7, 1, 2, 3, 8, 8, 1)], module.SEEN, module.LAST

    assert program(fp.cached) == program(fp.cached) == program(lambda function: function)


def test_a_function_that_only_assigns_a_global(module):
    exec("def note(n):\n    global NOTED\n    NOTED = n", vars(module))
    job = fp.cached(module.note)
    for n in (1, 2, 3, 4, 1, 4):
        job(n)
        assert n == module.NOTED


def test_a_hit_returns_the_captured_object(module):
    exec("def stop(n):\n    return STOP", vars(module))
    job = fp.cached(module.stop)
    assert all(job(n) is module.STOP for n in (1, 2, 3, 4, 1, 4))


@pytest.mark.parametrize(
    "body",
    [
        "return math.sqrt(n)",
        "return [STOP]",
        "STOP.discard('a'); return n",
        "random.seed(1); return random.random()",
        "return random.random()",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_shared_state_gives_the_same_record(module, body):
    exec(f"import random\ndef job(n):\n    {body}", vars(module))

    def record(make):
        module.STOP.add("a")
        random.seed(0)
        call = make(module.job).call((4,), {})
        with call.running():
            result = module.job(4)
        return call.state.is_shared, call.pack(result).record

    _, expected = record(lambda job: Keyer(job, (), (), None))
    assert record(warm) == (True, expected)


def test_what_is_loaded_lazily_is_not_read_for_a_part(module, monkeypatch):
    source = """
MODEL = None
def job(n):
    global MODEL
    if MODEL is None:
        MODEL = [1, 2]
    return MODEL[0] + n
"""
    exec(source, vars(module))
    monkeypatch.setattr(reuse, "part_for", lambda *args: pytest.fail("it was read"))
    job = fp.cached(module.job)
    assert [job(n) for n in range(4)] == [1, 2, 3, 4]
