"""State that a call changes itself, and state that changes under it."""

import collections
import random
import threading
import types
from pathlib import Path
from unittest import mock

import pytest

import fingerprint as fp
from support import assert_as_uncached, python, running, write

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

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
    @fp.cached
    def grow(rows):
        rows.append(1)
        return len(rows)

    rows = []
    assert [grow(rows), grow(rows)] == [1, 2]


@pytest.mark.parametrize("name", ["scale", "input"])
def test_a_result_is_not_stored_if_its_inputs_moved_under_it(here, name):
    scale, path, gate = 1, Path("input"), threading.Barrier(2)
    path.write_text("old")

    @fp.cached(ignore=["gate"])
    def read(source):
        gate.wait()  # the function has begun
        gate.wait()  # and the other thread has made its change
        return source.read_text() * scale

    def meanwhile(change):
        gate.wait()
        change()
        gate.wait()

    def rescale():
        nonlocal scale
        scale = 2

    change = rescale if name == "scale" else lambda: path.write_text("new")
    threading.Thread(target=meanwhile, args=[change]).start()
    with pytest.warns(fp.CacheWarning, match=f"{name} changed while it ran"):
        read(path)
    assert read.clear() == 0


def test_another_process_hits_whatever_the_order_of_calls(here):
    write(
        STATEFUL.replace("{MODEL}", "[1]")
        + "import sys\nfor n in sys.argv[1:]: obj(int(n))\nprint(calls)"
    )
    assert python("main.py", 1, 2, 3).stdout == "3\n"
    Path("log").unlink()
    assert python("main.py", 3, 2).stdout == "0\n"


def test_two_functions_may_share_a_counter_or_a_mock():
    counts, client = collections.Counter(), mock.Mock(return_value=1)

    @fp.cached
    def first():
        counts["first"] += 1

    @fp.cached
    def second(n):
        counts["second"] += 1
        return client(n)

    for _ in range(3):
        first()
        second(1)
        second(2)
    assert (counts, client.call_count) == ({"first": 1, "second": 2}, 2)


def test_an_argument_may_count_its_calls_and_load_lazily():
    class Model:
        def __init__(self):
            self.calls, self.weights = 0, None

        def embed(self, n):
            self.calls += 1
            if self.weights is None:
                self.weights = [3]
            return n * self.weights[0]

    model, embed = Model(), fp.cached(lambda model, n: model.embed(n))
    assert ([embed(model, n) for n in (1, 2, 1, 2)], model.calls) == ([3, 6, 3, 6], 2)
    model.weights = [4]
    assert embed(model, 1) == 4


def test_state_that_decides_results_is_never_passed_off_as_fresh():
    def encoder():
        ids = {}
        return fp.cached(lambda word: ids.setdefault(word, len(ids)))

    def sampler():
        rng = random.Random(0)
        return fp.cached(lambda label: rng.random())

    for make in (encoder, sampler):
        used = make()
        first, second = used("a"), used("b")
        assert make()("b") == first != second


def test_a_first_time_flag_and_grouped_rows_are_no_memos():
    def with_header():
        done = False

        @fp.cached
        def step(text):
            nonlocal done
            if not done:
                done = True
                return "header"
            return text

        return step

    def grouper():
        groups = {}

        @fp.cached
        def step(text):
            groups.setdefault(0, []).append(text)
            return list(groups[0])

        return step

    for make, alone in ((with_header, "header"), (grouper, ["b"])):
        used = make()
        used("a")
        used("b")
        assert make()("b") == alone


def test_an_attribute_copied_under_its_own_name_is_no_counter():
    class Prompter:
        prompt, calls = "a", 0

        @fp.cached
        def ask(self, text):
            self.calls += 1
            request = types.SimpleNamespace()
            request.prompt = self.prompt + text
            return request.prompt

    prompter = Prompter()
    assert prompter.ask("1") == "a1"
    prompter.prompt = "b"
    assert prompter.ask("1") == "b1"


def test_a_fitted_instance_is_keyed_by_what_it_learnt():
    class Centre:
        mean = None

        @fp.cached
        def apply(self, rows, fit=False):
            if fit:
                self.mean = sum(rows) / len(rows)
            return [n - self.mean for n in rows]

    one, other = Centre(), Centre()
    results = []
    for centre, rows in ((one, [1, 3]), (other, [5, 7]), (one, [9, 9])):
        centre.apply(rows, fit=True)
        results += centre.apply([10])
    assert results == [8, 4, 1]


def test_a_setting_changed_by_another_thread_is_not_taken_for_the_calls_own():
    settings, started, finish = {"scale": 1}, threading.Event(), threading.Event()

    @fp.cached(ignore=["started", "finish"])
    def step(wait):
        row = {}
        row["n"] = settings["scale"]
        started.set()
        finish.wait(wait)
        return row["n"]

    assert step(0) == 1
    started.clear()
    with pytest.warns(fp.CacheWarning, match="settings changed"):
        thread = threading.Thread(target=step, args=[60])
        thread.start()
        started.wait()
        settings["scale"] = 2
        during = step(0)
        finish.set()
        thread.join()
    assert during == step(0) == 2


def test_ignore_takes_attributes_and_the_variables_of_helpers():
    program = """
        import sqlite3, time, types
        db, settings = sqlite3.connect(":memory:"), types.SimpleNamespace(folder=time.time(), n=1)
        def ask(prompt): return db.execute("select ?", [prompt]).fetchone()[0], vars(settings)["n"]
        class Client:
            def __init__(self): self.last_call, self.limit = time.time(), <<1 ~ 1>>
            @fp.cached(ignore=["self.last_call", "db", "settings.folder"])
            def label(self, prompt):
                self.last_call = max(self.last_call, time.time())
                return ask(prompt[: self.limit])
        client = Client()
        show([client.label(prompt) for prompt in <<("ab", "cd") ~ ("cd", "ab")>>])
    """
    assert assert_as_uncached(program)[1].misses == 0
    for neighbour in (("<<1 ~ 1>>", "2"), ("n=1", "n=2")):
        assert assert_as_uncached(program.replace(*neighbour))[0].misses == 2


@pytest.mark.parametrize("name", ["bd", "self.last_cal", "slef.last_call", "run.log"])
def test_ignore_refuses_a_name_that_nothing_reaches(name):
    db = []

    class Client:
        last_call = 0

        @fp.cached(ignore=[name])
        def label(self):
            return len(db) + self.last_call

    with pytest.raises(ValueError, match=f"ignore= names '{name}'"):
        Client().label()


def test_ignore_waits_for_a_helper_that_is_defined_later():
    program = """
        @fp.cached(ignore=["rows"])
        def step(): return helper()
        def helper(): return rows is not None
        rows = (n for n in "ab")
        show(step())
    """
    assert assert_as_uncached(program)[1].misses == 0
