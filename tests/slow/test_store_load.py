"""A store under load, and waits at their real length."""

import time

from core.test_locks import GATHER

from support import python, start


def test_ten_thousand_pending_misses_fit_in_256_descriptors(store):
    assert python("-W", "error", "-c", GATHER, 10_000, 256).stdout == "49995000\n"
    assert len(list(store.rglob("*.entry"))) == 10_000


def test_a_wait_is_reported_on_stderr_after_a_few_seconds(here):
    code = """
import sys, fingerprint as fp
from time import sleep
fp.cached(lambda: print("computing", flush=True) or sleep(60))()
"""
    holder = start("-c", code)
    holder.stdout.readline()
    began, waiter = time.monotonic(), start("-c", code)
    try:
        assert waiter.stderr.readline().startswith(f"waiting for process {holder.pid} on ")
        assert time.monotonic() - began < 30
    finally:
        for process in (waiter, holder):
            process.kill()
            process.communicate()
