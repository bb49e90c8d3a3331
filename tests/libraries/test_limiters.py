"""A rate limiter decides when code runs, and not what it computes."""

import asyncio

from aiolimiter import AsyncLimiter

import fingerprint as fp
from support import edit_tests

PRELUDE = """
import asyncio, aiolimiter, anyio, asyncio_throttle, asynciolimiter, pyrate_limiter, ratelimit, throttler
async def enter(limiter):
    async with limiter:
        pass
class Budget(aiolimiter.AsyncLimiter):
    def __init__(self, model):
        super().__init__(9)
        self.model = model
"""
ENTERED = "\n<<~ asyncio.run(enter(obj))>>"
SAME = {
    "aiolimiter": "obj = aiolimiter.AsyncLimiter(<<3 ~ 4>>)" + ENTERED,
    "anyio": "obj = anyio.CapacityLimiter(<<3 ~ 4>>)" + ENTERED,
    "asyncio-throttle": "obj = asyncio_throttle.Throttler(3)" + ENTERED,
    "asynciolimiter": "obj = asynciolimiter.Limiter(99)\n<<~ asyncio.run(obj.wait())>>",
    "pyrate-limiter": "obj = pyrate_limiter.Limiter(pyrate_limiter.Rate(3, 1000))\n<<~ obj.try_acquire('a')>>",
    "ratelimit": "obj = ratelimit.sleep_and_retry(ratelimit.limits(3, 1)(lambda: 1))\n<<~ obj()>>",
    "throttler": "obj = throttler.Throttler(3)" + ENTERED,
    "throttler's semaphore": "obj = throttler.ThrottlerSimultaneous(3)" + ENTERED,
    "subclass": "obj = Budget('a')" + ENTERED,
}
DIFFER = {
    "subclass's data": "obj = Budget('<<a ~ b>>')",
    "semaphore's data": "class Gate(asyncio.Semaphore): pass\nobj = Gate()\nobj.model = '<<a ~ b>>'",
    "rate that code reads": "limiter = aiolimiter.AsyncLimiter(<<3 ~ 4>>)\nobj = lambda: limiter.max_rate",
    "limited function": "obj = ratelimit.limits(3, 1)(lambda: <<1 ~ 2>>)",
    "calls that are dropped": "obj = ratelimit.limits(1, 9, lambda: 0, raise_on_limit=False)(lambda: 1)\n<<~ obj()>>",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


def test_calls_through_a_limiter_are_stored():
    limiter, labelled = AsyncLimiter(2, 0.02), []

    @fp.cached(ignore=["labelled"])
    async def label(text):
        async with limiter:
            labelled.append(text)
            return text.upper()

    async def main():
        return [await asyncio.gather(*map(label, "abcde")) for _ in range(2)]

    assert asyncio.run(main()) == [list("ABCDE")] * 2
    assert sorted(labelled) == list("abcde")
