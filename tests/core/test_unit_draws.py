"""A reused unit leaves the global generators as its run would, or it is not reused."""

import asyncio
import logging
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import uniform

import numpy as np
import pytest

import fingerprint as fp
from drawing import REFUSED, async_records, record_of, step, tracker_for, unit
from fingerprint.state import unit_draws
from support import cases, python, write

log = logging.getLogger("retries")


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)


def next_draws():
    return random.gauss(), random.random(), np.random.normal(), np.random.rand()


def rerun(function, runs):
    """Checks each run against the uncached one, and gives the rows that each computed."""
    stored, computed = {}, []
    for seed, rows in runs:
        seed_all(seed)
        expected = list(map(function, rows)), next_draws()
        seed_all(seed)
        results, new = step(function, rows, stored)
        assert (results, next_draws()) == expected
        computed.append(new)
    return computed


RUNS = [(0, [1, 2, 3]), (0, [1, 2, 3, 4]), (7, [5, 2, 1])]


def peeks(row):
    state = random.getstate()
    value = random.random()
    random.setstate(state)
    return value


def seeds_aside(row):
    state = np.random.get_state()
    np.random.seed(row)
    value = np.random.rand()
    np.random.set_state(state)
    return value


def backoff(attempt):
    return min(2**attempt + random.random(), 60) / 1e6


def through_variables(row):
    delay = 1e-6 * 2**row
    delay += random.uniform(0, delay)
    log.info(f"again in {delay:.1f} s")
    time.sleep(max(delay, 0))


def returns_its_delay(row):
    delay = random.random() / 1e6
    time.sleep(delay)
    return delay


def branches_on_its_delay(row):
    delay = random.random()
    time.sleep(delay / 1e6)
    return "long" if delay > 0.5 else "short"


def captures_its_delay(row):
    delay = random.random() / 1e6
    time.sleep(delay)
    return (lambda: delay)()


def shows_its_variables(row):
    delay = random.random() / 1e6
    time.sleep(delay)
    return locals()["delay"]


def formats_its_delay(row):
    time.sleep(delay := random.random() / 1e6)
    return f"waited {delay}"


def draws_through_native_code(row):
    kept = []
    time.sleep(kept.extend(map(random.uniform, [0], [1])) or 0)
    return kept


def has_a_sleep_of_its_own(row):
    kept = []
    sleep = kept.append
    time.sleep(0)
    sleep(random.random())
    return kept


ANYWHERE = {
    "no draw": lambda row: row,
    "its own generator": lambda row: random.Random(row).random(),
    "seeded": lambda row: (random.seed(row), random.gauss()),
    "seeded by text": lambda row: (random.seed(f"row {row}"), random.random()),
    "seeded by a long text": lambda row: (random.seed("row" * 99 * row), random.random()),
    "seeded alike": lambda row: (random.seed(0), random.random()),
    "seeded twice": lambda row: [(random.seed(n), random.random()) for n in (row, 9)],
    "numpy seeded": lambda row: (np.random.seed(row), np.random.normal(size=2001).sum()),
    "seeded and put back": seeds_aside,
    "put back twice": lambda row: (seeds_aside(row), seeds_aside(row + 1)),
    "jitter": lambda row: time.sleep(random.uniform(0, 1e-6)),
    "jitter by an imported name": lambda row: time.sleep(uniform(0, 1e-6)),
    "jitter in whole numbers": lambda row: time.sleep(random.randint(1, 5) / 1e6),
    "jitter from numpy": lambda row: time.sleep(np.random.rand() / 1e6),
    "jitter through variables": through_variables,
    "jitter from a helper": lambda row: time.sleep(backoff(row)),
    "jitter, then a seed": lambda row: (through_variables(row), random.seed(row), random.random()),
}
FROM_THE_SAME_START = {
    "one draw": lambda row: random.random(),
    "a kept normal value": lambda row: random.gauss(),
    "numpy's kept normal value": lambda row: np.random.normal(),
    "many turns": lambda row: np.random.rand(3000).sum(),
    "very many turns": lambda row: np.random.rand(30000).sum(),
    "a draw, then a seed": lambda row: (random.random(), random.seed(row + 50)),
    "a drawn seed": lambda row: (np.random.seed(random.randrange(99)), np.random.rand()),
    "a seed that is not reached": lambda row: random.seed(0) if row < 0 else random.random(),
    "another generator's seed": lambda row: (random.Random().seed(row), random.random()),
    "put back": peeks,
    "jitter and a draw": lambda row: (through_variables(row), random.random()),
    "a helper's delay is returned": lambda row: (time.sleep(0), backoff(row)),
    "a delay is returned": returns_its_delay,
    "a delay decides": branches_on_its_delay,
    "a delay is captured": captures_its_delay,
    "a delay is found by name": shows_its_variables,
    "a delay is formatted": formats_its_delay,
    "through native code": draws_through_native_code,
    "another sleep": has_a_sleep_of_its_own,
}


@cases(ANYWHERE)
def test_units_that_do_not_depend_on_the_start_are_reused_anywhere(program):
    assert rerun(program, RUNS) == [[1, 2, 3], [4], [5]]
    tracker, record = record_of(program)
    assert tracker.is_portable(record)


@cases(FROM_THE_SAME_START)
def test_other_units_are_reused_only_from_the_same_start(program):
    assert rerun(program, RUNS) == [[1, 2, 3], [4], [5, 2, 1]]
    tracker, record = record_of(program)
    assert not tracker.is_portable(record)
    assert not tracker.is_incidental(record)


def test_a_draw_after_a_seeded_block_depends_on_the_start():
    def function(row):
        state = random.getstate()
        random.seed(row)
        random.setstate(state)
        return peeks(row)

    assert rerun(function, RUNS)[2] == [5, 2, 1]


def test_the_units_of_a_link_fit_one_after_another():
    def function(row):
        return random.random() if row % 2 else time.sleep(random.random() / 1e6)

    seed_all(0)
    with tracker_for(function) as tracker:
        records = [unit(tracker, function, row)[1] for row in range(700)]
        seed_all(0)
        assert tracker.fits(records)
        assert not tracker.fits(records[1:])
    assert random.random() == random.Random(0).random()


@pytest.mark.parametrize("name", ["one draw", "many turns", "seeded", "numpy seeded", "jitter"])
def test_records_are_small(name):
    function = (ANYWHERE | FROM_THE_SAME_START)[name]
    with tracker_for(function) as tracker:
        records = [unit(tracker, function, row)[1] for row in range(400)]
    assert max(len(pickle.dumps(record)) for record in records) < 100


def test_what_is_drawn_between_units_is_nobody_s():
    with tracker_for(abs) as tracker:
        for row in range(3):
            next_draws()
            assert unit(tracker, abs, row) == (row, None)


def test_a_replaced_bit_generator_is_never_repeated():
    record_of(abs)  # or this process would never get to know the usual one
    original = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        tracker, record = record_of(lambda row: np.random.rand())
        np.random.set_bit_generator(np.random.PCG64(0))
        assert not tracker.fits([record])
    finally:
        np.random.set_bit_generator(original)


def test_a_draw_belongs_to_its_task_and_so_does_that_of_a_subtask():
    async def draw():
        return np.random.rand()

    async def function(row):
        await asyncio.sleep(0)
        if row == 3:
            await asyncio.sleep(random.random() / 1000)
        elif row == 5:
            await asyncio.create_task(draw())
        elif row == 7:
            await asyncio.to_thread(random.choice, "ab")
        elif row == 9:
            await asyncio.sleep(0, random.random())
        await asyncio.sleep(0.01)

    tracker, records = async_records(function, range(1000))
    assert [row for row, record in enumerate(records) if record] == [3, 5, 7, 9]
    assert [row for row, record in enumerate(records) if not tracker.fits([record])] == [5, 7, 9]


def test_a_task_s_seed_counts_only_if_no_other_comes_before_its_draws():
    async def at_once(row):
        random.seed(row), random.random()
        await asyncio.sleep(0)
        await asyncio.sleep(random.random() / 1000)

    async def later(row):
        random.seed(row)
        await asyncio.sleep(0)
        random.random()

    for function, expected in (at_once, True), (later, False):
        tracker, records = async_records(function, range(3))
        assert list(map(tracker.is_portable, records)) == [expected] * 3


def test_a_draw_of_unknown_origin_refuses_the_units_that_were_running():
    unseen = [random.random]

    async def function(row):
        if row:
            await asyncio.sleep(0)
        if row == 2:
            unseen[0]()

    assert async_records(function, range(3))[1] == [None, None, REFUSED]

    async def sooner(row):
        await asyncio.sleep(0)
        await function(2 - row)
        await asyncio.sleep(0.001)

    assert async_records(sooner, range(3))[1] == [REFUSED] * 3


def test_a_draw_belongs_to_its_thread_and_threads_that_seed_race():
    all_running = threading.Barrier(4)

    def function(row):
        all_running.wait()
        if row == 1:
            time.sleep(random.random() / 1000)
        elif row == 2:
            random.random()
        elif row == 3:
            random.seed(row)
        all_running.wait()

    def task(row):
        with UnitDraws(keyed, concurrent=True) as tracker:
            record = unit(tracker, function, row)[1]
            return record is None, tracker.is_portable(record)

    keyed, UnitDraws = tracker_for(through_variables)._keyed, unit_draws.UnitDraws
    before, positions = random.getstate(), unit_draws.positions()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(task, range(4)))
    assert found == [(True, True), (False, True), (False, False), (False, False)]
    unit_draws.rewind(positions)
    assert random.getstate() == before


def test_a_seed_counts_in_the_worker_of_a_process_pool():
    function = ANYWHERE["numpy seeded"]
    with tracker_for(function, concurrent=True) as tracker:
        record = unit(tracker, function, 1)[1]
    assert record and tracker.is_portable(record)


def test_hooks_change_no_key_or_pickle_and_do_not_stay():
    def function(row):
        return uniform(0, 1), random.random(), np.random.rand(), time.sleep(0)

    def look():
        functions = [uniform, random.random, random.shuffle, np.random.rand]
        return (
            functions,
            fp.hash_object((function, functions)),
            pickle.loads(pickle.dumps(functions)),
        )

    functions, key, copies = look()
    with tracker_for(function, concurrent=True):
        _, key_inside, copies_inside = look()
    assert key_inside == key
    assert [copy() for copy in copies_inside[1::2]] == [copy() for copy in copies[1::2]]
    assert all(now is then for now, then in zip(look()[0], functions, strict=True))


def test_a_library_may_be_imported_by_a_unit_or_by_its_hit(here):
    write("""
        import os, pickle, sys
        from drawing import step
        def function(row):
            import numpy
            numpy.random.seed(row)
            return numpy.random.rand()
        assert "numpy.random" not in sys.modules
        stored = pickle.load(open("rows", "rb")) if os.path.exists("rows") else {}
        results, computed = step(function, [1, 2], stored)
        pickle.dump(stored, open("rows", "wb"))
        import numpy
        print(computed, results, numpy.random.rand())
    """)
    tests = __file__.rpartition("core")[0]
    program = f"import runpy, sys; sys.path.append({tests!r}); runpy.run_path('main.py')"
    first, second = (python("-c", program).stdout for _ in range(2))
    assert first.startswith("[1, 2] ")
    assert second == first.replace("[1, 2]", "[]")
