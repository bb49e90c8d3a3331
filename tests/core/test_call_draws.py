"""A hit of a whole call leaves a seeded generator where the run would."""

import numpy as np
import pytest
from reruns import assert_as_uncached, run_program

from drawing import record_of
from fingerprint.calls import keys
from fingerprint.calls.call import Call, Slot
from fingerprint.state import unit_draws
from support import cases

PRELUDE = """
        import asyncio, concurrent.futures, random, time
        import numpy as np
        from random import uniform
        seed = <<0~1>>
        random.seed(seed); np.random.seed(seed)
"""
AFTERWARDS = """
        show(random.random(), np.random.rand())
"""
INCIDENTAL = {
    "jitter": """
        @fp.cached
        def ask(text):
            for attempt in range(3): time.sleep(random.uniform(0, 2**attempt) / 1e6)
            return text
        show(ask("a"), ask("b"), ask("a"))
    """,
    "jitter by an imported name, beside state": """
        asked = {}
        @fp.cached
        def ask(text):
            time.sleep(uniform(0, 1e-6) + np.random.rand() / 1e6)
            return asked.setdefault(text, len(asked))
        show(ask("a"), ask("b"), asked)
    """,
    "jitter in a function that captures nothing": """
        @fp.cached
        def ask(text):
            import random, time
            time.sleep(random.random() / 1e6)
            return text
        show(ask("a"), ask("b"), ask("a"), ask("b"))
    """,
    "jitter in one of several tasks": """
        @fp.cached
        async def ask(n):
            await asyncio.sleep(0.05)
            if n == 1: await asyncio.sleep(random.random() / 1000)
            await asyncio.sleep(0.05)
            return n
        async def ask_all(): return await asyncio.gather(*map(ask, range(4)))
        show(asyncio.run(ask_all()))
    """,
    "jitter in a hit inside a miss": """
        inner = fp.cached(lambda: time.sleep(random.random() / 1e6))
        outer = fp.cached(lambda: [inner(), inner()])
        show(inner(), outer())
    """,
    "jitter in the call's threads": """
        def ask(n): return time.sleep(random.random() / 1e6)
        @fp.cached
        def ask_all():
            with concurrent.futures.ThreadPoolExecutor(3) as pool: return list(pool.map(ask, range(5)))
        show(ask_all())
    """,
    "a seed that no name gives away": """
        @fp.cached
        def draw(n):
            getattr(np.random, "se" + "ed".lower())(n)
            return np.random.rand()
        show(draw(1), draw(1), draw(2))
    """,
}
DRAWS = """
        draw = fp.cached(lambda n: (n, random.gauss(), np.random.rand(700).sum()))
        show(draw(1), draw(2))
"""


class StepCall(Call):
    is_step = True


class StrictCall(Call):
    def __init__(self, name, slots, ignores=None, strict=False, **more):
        super().__init__(name, slots, ignores, strict=True, **more)


@pytest.mark.parametrize("kind", [Call, StepCall, StrictCall])
@cases(INCIDENTAL)
def test_an_entry_that_does_not_depend_on_the_seed_serves_after_any(program, kind, monkeypatch):
    monkeypatch.setattr(keys, "Call", kind)
    if kind is StepCall:
        program = program.replace("range(4)", "[1]")  # steps do not overlap
    first, second = assert_as_uncached(PRELUDE + program + AFTERWARDS)
    assert first.misses and not second.misses
    assert not first.warnings + second.warnings


def test_a_function_s_hit_advances_a_generator_that_starts_as_it_did():
    program = PRELUDE + DRAWS + AFTERWARDS
    expected = run_program(program, cached=False).result
    first, again, reseeded = (run_program(program, side) for side in (0, 0, 1))
    assert first.result == again.result == expected
    assert reseeded.result[0] == expected[0]
    assert (again.misses, reseeded.misses) == (0, 0)
    assert all("without seeding it" in run.warnings[0] for run in (first, again, reseeded))


def test_a_step_s_result_serves_only_where_the_generator_starts_as_it_did(monkeypatch):
    monkeypatch.setattr(keys, "Call", StepCall)
    runs = [run for _ in range(2) for run in assert_as_uncached(PRELUDE + DRAWS + AFTERWARDS)]
    assert [run.misses for run in runs] == [2, 2, 0, 0]
    assert not any(run.warnings for run in runs)


def test_a_step_that_drew_in_a_fork_depends_on_the_start():
    _, record = record_of(lambda row: np.random.rand())
    call = StepCall("step", [Slot("", abs)])
    with call.running():
        unit_draws.drawn_in_a_fork(record)
    state = call.pack(None).record
    assert not list(call.objections(state))
    np.random.rand()
    assert "global generator of numpy" in next(call.objections(state)).message
