"""An addition is repeated once, as the operand that it was, whatever the total held."""

import pytest
from reruns import assert_as_uncached, run_program

from support import cases

RUNNERS = {
    "calls": "for x in items: fp.cached(add)(x)",
    "nested calls": "inner = fp.cached(add)\nfp.cached(lambda xs: list(map(inner, xs)))(items)",
    "a step": "fp.map(add, items)",
    "a stateless step": "fp.map(add, items, stateless=True)",
    "tasks": "async def later(x):\n    await asyncio.sleep(0)\n    add(x)\nfp.map(later, items)",
    "threads": "with ThreadPoolExecutor(2) as pool: fp.map(add, items, executor=pool)",
}


def summing(items, runner, start="0.0"):
    return f"""
import asyncio
from concurrent.futures import ThreadPoolExecutor
import numpy as np
total, stats, items = {start}, {{"sum": {start}}}, {items}
def add(x):
    global total
    total += x
    stats["sum"] += x
{RUNNERS[runner]}
show(total, stats, type(total), type(stats["sum"]))
"""


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("first", ["float('nan')", "float('inf')", "1e17", "0.5"])
def test_an_addition_owes_nothing_to_the_items_before_it(runner, first):
    runs = assert_as_uncached(summing(f"<<[{first}, 2, 3] ~ [2, 3]>>", runner, start="0"))
    assert [run.warnings for run in runs] == [[], []]


def test_a_large_total_costs_no_miss():
    program = summing("<<[1e17, 0.25, 3.0] ~ [3.0, 0.25]>>", "calls")
    assert assert_as_uncached(program)[1].misses == 0


def test_an_addition_that_a_large_int_swallows_is_not_stored():
    first, _ = assert_as_uncached(summing("<<[10**17, 2.0] ~ [2.0]>>", "calls", start="0"))
    assert "cannot be told from the total" in first.warnings[0]


def test_other_code_finds_a_plain_float_between_items():
    program = """
        class Meter:
            total = 0.0
        used, idle = Meter(), Meter()
        def add(x):
            used.total += x
            if x < 0: idle.total += x
        show([type(used.total) for _ in fp.imap(add, [1.0, 2.0])], vars(used), vars(idle))
    """
    assert_as_uncached(program)


@pytest.mark.parametrize("runner", list(RUNNERS)[:-1])
@pytest.mark.parametrize("operand", ["np.float32(n)", "np.int64(n)", "np.array([n, 1])"])
def test_a_numpy_operand_is_added_once(runner, operand):
    program = summing(f"[{operand} for n in range(1, <<4 ~ 6>>)]", runner, start="0")
    program = program.replace('stats["sum"] += x', "")
    assert_as_uncached(program)
    assert_as_uncached(program)


def test_a_call_that_turns_a_total_into_an_array_serves_only_from_the_same_total():
    assert_as_uncached(summing("[<<0 ~ 2>>, np.ones(2)]", "calls", start="0"))


def test_a_link_that_assigns_a_total_does_not_bring_back_items_that_are_gone():
    assert_as_uncached(summing("[<<1, ~ >> 2, np.float32(3), 4]", "a step", start="0"))


ONCE = {
    "a NumPy scalar": "total += np.float32(n)",
    "a decimal": "total += decimal.Decimal(n)",
    "a list with two names": "log.append(-n), settings['log'].append(2 * n)",
}


@cases(ONCE)
def test_a_step_resumes_although_its_count_turns_out_to_be_state(program):
    program = f"""
        import decimal, os, numpy as np
        total, log = 0, []
        settings = {{"log": log}}
        def add(n):
            global total
            {program}
            return os.urandom(8)
        made = fp.map(add, range(1, <<4 ~ 6>>))
        result = made, (repr(total), log)
    """
    first, grown = (run_program(program, side).result for side in (0, 1))
    assert grown[0][:3] == first[0]
    assert grown[1] == run_program(program, 1, cached=False).result[1]


ASKING = """
import functools
memo, tokens = {}, 0
def pay(text):
    global tokens
    tokens += len(text)
    return text.upper()
class Client:
    def ask(self, text): return pay(text)
"""
FILLS = {
    "in the fill": """
def ask(text):
    global tokens
    if text not in memo:
        tokens += len(text)
        memo[text] = text.upper()
    return memo[text]
""",
    "in a helper": """
def ask(text):
    if text not in memo: memo[text] = pay(text)
    return memo[text]
""",
    "in a method": """
def ask(text):
    if text not in memo: memo[text] = Client().ask(text)
    return memo[text]
""",
}
USES = {
    "calls": "for text in <<['a', 'bb', 'a'] ~ ['a', 'bb', 'a', 'ccc']>>: fp.cached(ask)(text)",
    "a step": "fp.map(ask, <<['a', 'bb', 'a'] ~ ['a', 'bb', 'a', 'ccc', 'bb']>>)",
}


@pytest.mark.parametrize("use", USES)
@cases(FILLS)
def test_a_memo_whose_fill_adds_is_ordinary_state(program, use):
    runs = assert_as_uncached(f"{ASKING}{program}{USES[use]}\nshow(ask('bb'), tokens)")
    assert [run.warnings for run in runs] == [[], []]


@pytest.mark.parametrize("use", USES)
def test_an_lru_cache_whose_function_adds_is_refused(use):
    program = f"{ASKING}paid = functools.cache(pay)\ndef ask(text): return paid(text)\n{USES[use]}"
    first, _ = assert_as_uncached(program + "\nshow(ask('bb'), tokens)")
    assert "pay adds to tokens only when its lru_cache misses" in first.warnings[0]


def test_a_kept_object_may_add_once_it_is_made():
    program = f"""{ASKING}
@functools.cache
def client(): return Client()
@fp.cached
def ask(text):
    if text not in memo: memo[text] = text.upper()
    return client().ask(memo[text])
show([ask(text) for text in <<["a", "bb"] ~ ["a"]>>], tokens)
"""
    first, second = assert_as_uncached(program)
    assert (first.warnings, second.misses) == ([], 0)


def test_a_list_takes_caught_exceptions():
    program = """
        failed = []
        @fp.cached
        def parse(text):
            try: return int(text)
            except ValueError as error: failed.append((text, error))
        show(parse("a"), failed)
    """
    first, second = assert_as_uncached(program)
    assert (first.warnings, second.misses) == ([], 0)
