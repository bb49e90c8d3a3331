"""A hit, and a reused unit, add what the call added. Only a call log shows the hits."""

import asyncio
import pickle
import sys
import textwrap
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from reruns import assert_as_uncached, run_program

import fingerprint as fp
from fingerprint.calls.call import Call, Slot
from fingerprint.report import Refusal
from fingerprint.state.replay import Replay
from fingerprint.state.unit_additions import UnitAdditions
from support import cases

STATE = """
import collections, threading, types
calls, total, log, lock = 0, 0, [], threading.Lock()
stats, reasons = {"a": 0, "b": 0}, collections.Counter()
usage = types.SimpleNamespace(calls=0, last=None)
def count():
    global calls
    calls += 1
def note(text): log.append(text)
class Client:
    calls = 0
    def ask(self): self.calls += 1
client = Client()
"""
SHOWN = "show(calls, total, log, stats, reasons, usage.calls, client.calls)"

TICKS = {
    "a count": "calls += 1",
    "an argument": "log.append(row)",
    "an item of one": "log.append(row['t'])",
    "an item under another name": "text = row['t']\nlog.append(text)",
    "the items of one": "log.extend(row['t'])",
    "a constant": "log.append('ran')",
    "named items": "stats['a'] += 1\nreasons['ran'] += 1",
    "a helper": "count()",
    "a method": "client.ask()",
    "under a lock": "with lock: calls += 1",
    "before a branch": "usage.calls += 1\nif row['n']: return 1",
}
ADDED = {
    "a sum": "total += row['n']",
    "a count beside a sum": "calls += 1\ntotal += 2",
    "a count in a branch": "if row['n'] > 1: calls += 1",
    "a count after a return": "if row['n'] > 1: return\ncalls += 1",
    "a count of successes": "try:\n    1 / (row['n'] - 1)\n    calls += 1\nexcept Exception: pass",
    "a count in a loop": "for _ in row['t']: calls += 1",
    "a helper in a branch": "if row['n'] > 1: count()",
    "a helper called twice": "count(), count()",
    "a helper in a comprehension": "[count() for _ in row['t']]",
    "a helper's argument": "note(row['t'].upper())",
    "a computed item": "log.append(len(row['t']))",
    "a replaced argument": "row = row['t'].upper()\nlog.append(row)",
    "a list that is made anew": "log = log + [row['n'] * 2]",
    "counts by a key": "stats[row['t'][0]] += 1",
    "reasons": "if row['n'] > 1: reasons['long'] += 1\nelse: reasons['short'] += 1",
    "a sum under a lock": "with lock: total += row['n']",
}


def program_with(body):
    body = textwrap.indent(body, "    ")
    return f"""{STATE}
@fp.cached
def step(row):
    global calls, total, log
{body}
rows = [{{"t": "ab", "n": 1}}, {{"t": "b", "n": 2}}, {{"t": "ab", "n": 1}}]
for row in <<rows ~ rows[1:]>>: step(row)
{SHOWN}
"""


@cases(TICKS)
def test_a_call_log_stands_still_on_a_hit(program):
    untouched = run_program(STATE + SHOWN).result
    first, second = (run_program(program_with(program)) for _ in range(2))
    assert first.result != untouched
    assert (second.result, second.misses) == (untouched, 0)


@cases(ADDED)
def test_a_hit_adds_what_the_call_added(program):
    first, second = assert_as_uncached(program_with(program))
    assert (first.misses, second.misses, first.warnings, second.warnings) == (2, 0, [], [])


WHOLE = {
    "a list on an argument": """
        class Index:
            def __init__(self): self.docs = []
            @fp.cached
            def add(self, text): self.docs.append(text)
        index = Index()
        show(index.add("a"), index.add("b"), index.docs)
    """,
    "a count on an object that changes otherwise": """
        class Doc:
            edits, text = 0, "A"
        @fp.cached
        def lower(doc):
            doc.edits += 1
            doc.text = doc.text.lower()
        show(lower(doc := Doc()), doc.edits, doc.text)
    """,
    "two objects with one attribute": """
        class Meter:
            def __init__(self): self.total = 0
            def add(self, n): self.total += n
        a, b = Meter(), Meter()
        step = fp.cached(lambda n: (a.add(n), b.add(2 * n)))
        show(step(1), step(1), a.total, b.total)
    """,
    "one list with two names": """
        log = also = []
        step = fp.cached(lambda n: (log.append(n + 1), also.append(n + 2)))
        show(step(1), step(1), log)
    """,
    "an item that is also returned": """
        docs = []
        @fp.cached
        def add(text):
            docs.append(doc := text.split())
            return doc
        show(add("a b") is docs[0], docs)
    """,
    "nested calls": """
        lengths = []
        inner = fp.cached(lambda word: lengths.append(len(word)))
        outer = fp.cached(lambda text: [lengths.append(0), *map(inner, text.split())])
        show(inner("a"), outer("a bb a"), outer("bb"), lengths)
    """,
    "tasks": """
        import asyncio
        total, done = 0, []
        async def part(n):
            global total
            await asyncio.sleep(0.001 * (n % 3))
            total += n
        @fp.cached
        async def ask(n):
            await asyncio.gather(part(n), asyncio.to_thread(lambda: done.append(-n)))
        async def main(): await asyncio.gather(*map(ask, <<range(30) ~ range(3, 9)>>), part(100))
        asyncio.run(main())
        show(total, sorted(done))
    """,
    "threads": """
        import time
        from concurrent.futures import ThreadPoolExecutor
        total, done, stats = 0, [], {"n": 0}
        @fp.cached
        def ask(n):
            global total
            for _ in range(20):
                time.sleep(0)
                total += n
                stats["n"] += 1
            done.append(-n)
        with ThreadPoolExecutor(8) as pool: list(pool.map(ask, <<range(30) ~ range(3, 9)>>))
        show(total, sorted(done), stats)
    """,
    "a call that has threads of its own": """
        from concurrent.futures import ThreadPoolExecutor
        done = []
        inner = fp.cached(lambda n: done.append(-n))
        @fp.cached
        def outer(count):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(inner, range(count))), list(pool.map(lambda n: done.append(n), "ab"))
        <<inner(1), outer(8) ~ outer(8), inner(5)>>
        show(sorted(map(str, done)))
    """,
}


@cases(WHOLE)
def test_additions_belong_to_the_call_that_made_them(program):
    first, second = assert_as_uncached(program)
    assert (second.misses, first.warnings, second.warnings) == (0, [], [])


def test_an_inner_call_keeps_its_log():
    program = """
        calls, sizes = [], []
        inner = fp.cached(lambda word: calls.append(word))
        outer = fp.cached(lambda text: sizes.append(len([inner(word) for word in text])))
        show(outer("aba"), calls, sizes)
    """
    results = [run_program(program).result for _ in range(2)]
    assert results == [["(None, ['a', 'b'], [3])"], ["(None, [], [3])"]]


def test_a_call_is_not_stored_if_nothing_shows_who_added():
    sizes, begun, added = [], threading.Event(), threading.Event()

    @fp.cached(ignore=["begun", "added"])
    def measure(text):
        begun.set()
        added.wait()
        sizes.append(len(text))

    with pytest.warns(fp.CacheWarning, match="other code changed sizes"):
        (thread := threading.Thread(target=measure, args=["a"])).start()
        begun.wait()
        sizes.append("from outside")
        added.set()
        thread.join()
    assert measure.clear() == 0


def test_another_tracer_keeps_its_events():
    sizes, lines = [], []

    @fp.cached
    async def measure(text):
        size = len(text)
        sizes.append(size)

    def tracer(frame, event, argument):
        if frame.f_code is measure.__wrapped__.__code__ and event == "line":
            lines.append(frame.f_lineno)
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        asyncio.run(measure("ab"))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    asyncio.run(measure("ab"))
    assert (len(lines), sizes) == (2, [2, 2])


def stored_bytes(store):
    return b"".join(file.read_bytes() for file in store.rglob("*") if file.is_file())


def test_a_string_that_the_key_holds_stays_out_of_the_entry(store):
    program = """
        settings, requests = {"token": "terces"[::-1] * 2}, []
        ask = fp.cached(lambda n: requests.append({"auth": settings["token"], "n": n}))
        show(ask(1), requests)
    """
    assert assert_as_uncached(program)[1].misses == 0
    assert b"secretsecret" not in stored_bytes(store)


def test_an_entry_without_additions_is_served_with_a_warning_and_so_is_what_rests_on_it():
    program = """
        sizes = []
        inner = fp.cached(lambda word: sizes.append(len(word)))
        outer = fp.cached(lambda word: [inner(word)])
    """
    with mock.patch.object(Replay, "_additions", lambda *_: []):  # as release 0.2 stored it
        run_program(program + "    inner('a'), inner('b')")
    built = run_program(program + "    show(inner('a'), inner('b'), outer('a'), sizes)")
    assert (built.result, built.misses) == (["(None, None, [None], [])"], 1)
    assert len(built.warnings) == 1
    again = run_program(program + "    outer('a')")
    assert again.misses == 0
    assert "lacks what it added to sizes" in again.warnings[0]
    run_program(program + "    inner.refresh('a'), outer.refresh('a')")
    renewed = run_program(program + "    show(outer('a'), sizes)")
    assert (renewed.result, renewed.warnings) == (["([None], [1])"], [])


UNITS = """
import asyncio, time
SECRET, sizes, total = "terces"[::-1] * 2, [], 0
def measure(row):
    global total
    time.sleep(0)
    sizes.append((len(row), SECRET))
    total += len(row)
async def fetch(row):
    await asyncio.sleep(0)
    await asyncio.ensure_future(asyncio.to_thread(measure, row))
def log(row): sizes.append(row["text"])
"""


def tracked(name, concurrent=False, source=UNITS):
    module = types.ModuleType("units")
    exec(source, vars(module))
    state = Call(name, [Slot("", getattr(module, name))]).state
    return module, UnitAdditions(state, concurrent)


def record_of(tracker, function, row):
    token = tracker.begin()
    function(row)
    return tracker.end(token)


def assert_each_adds_its_own(records, rows):
    data = pickle.dumps(records)
    assert b"secretsecret" not in data
    edited = UNITS.replace("global total", "global total; row = str(row)")
    module, tracker = tracked("measure", source=edited)
    with tracker:
        for record, row in zip(pickle.loads(data), rows, strict=True):
            module.sizes.clear()
            module.total = 0
            assert tracker.fits([record])
            tracker.repeat(record)
            assert (module.sizes, module.total) == ([(len(row), module.SECRET)], len(row))


ROWS = ["x" * n for n in range(1, 60)]


def test_units_in_turn():
    module, tracker = tracked("measure")
    assert sorted(tracker.names) == ["sizes", "total"]
    with tracker:
        records = []
        for row in ROWS:
            records.append(record_of(tracker, module.measure, row))
            module.sizes.append("by the consumer")
    assert_each_adds_its_own(records, ROWS)


def test_units_in_threads():
    module, tracker = tracked("measure", concurrent=True)
    with tracker, ThreadPoolExecutor(8) as pool:
        records = list(pool.map(lambda row: record_of(tracker, module.measure, row), ROWS))
    assert_each_adds_its_own(records, ROWS)


def test_units_in_tasks():
    module, tracker = tracked("fetch", concurrent=True)

    async def unit(row):
        token = tracker.begin()
        await module.fetch(row)
        return tracker.end(token)

    async def main():
        return await asyncio.gather(*map(unit, ROWS))

    @fp.cached(ignore=["tracker", "main"])
    def step():  # threads are followed only while some call is
        with tracker:
            return asyncio.run(main())

    assert_each_adds_its_own(step(), ROWS)


def test_a_step_that_keeps_a_log_has_no_records():
    module, tracker = tracked("log")
    with tracker:
        assert (tracker.names, record_of(tracker, module.log, {"text": "a"})) == ([], None)


def test_a_record_fits_only_where_its_variables_and_strings_are():
    module, tracker = tracked("measure")
    with tracker:
        record = record_of(tracker, module.measure, "a")
    for old, new in (("total", "count"), ("terces", "rehtona")):
        assert not tracked("measure", source=UNITS.replace(old, new))[1].fits([record])


def test_a_unit_whose_addition_cannot_be_stored_is_refused():
    module, tracker = tracked("measure", source=UNITS.replace("SECRET))", "(n for n in row)))"))
    with tracker, pytest.raises(Refusal, match=r'ignore=\["sizes"\]'):
        record_of(tracker, module.measure, "a")
