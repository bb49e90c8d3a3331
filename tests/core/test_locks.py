"""Who waits for whom."""

import asyncio
import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint.store import locks, turns
from fingerprint.store.stores import open_store
from support import python, start

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

GATHER = """
import asyncio, resource, sys, fingerprint as fp
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]),) * 2)
async def main(count):
    everyone = asyncio.Barrier(count)
    @fp.cached(ignore=["everyone"])
    async def job(n):
        await everyone.wait()
        return n
    print(sum(await asyncio.gather(*map(job, range(count)))))
asyncio.run(main(int(sys.argv[1])))
"""


def test_pending_misses_take_no_file_descriptors(store):
    assert python("-W", "error", "-c", GATHER, 200, 64).stdout == "19900\n"
    assert len(list(store.rglob("*.entry"))) == 200


def test_a_long_wait_says_for_whom(here, monkeypatch, caplog):
    source = "lambda: print('computing', flush=True) or __import__('time').sleep(1)"
    holder = start("-c", f"import fingerprint as fp; fp.cached({source})()")
    assert holder.stdout.readline() == "computing\n"
    monkeypatch.setattr(turns, "_SILENT_SECONDS", 0.05)
    fp.cached(eval(source, {"__name__": "__main__"}))()
    holder.communicate()
    (message,) = caplog.messages
    assert message.startswith(f"waiting for process {holder.pid} on ")


@pytest.mark.parametrize("made_earlier", [False, True])
def test_a_call_does_not_wait_for_itself_through_a_thread_pool(made_earlier):
    pool = ThreadPoolExecutor(2)
    if made_earlier:
        list(pool.map(time.sleep, [0.01, 0.01]))

    @fp.cached(ignore=["retries", "pool"])
    def job(retries):
        return pool.submit(job, retries - 1).result(timeout=10) if retries else "done"

    with pool:
        assert job(2) == "done"


def test_a_call_does_not_wait_for_itself_through_a_task():
    @fp.cached(ignore=["retries"])
    async def job(retries):
        return await asyncio.create_task(job(retries - 1)) if retries else "done"

    assert asyncio.run(asyncio.wait_for(job(2), 10)) == "done"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_stores(here, monkeypatch, tally, code):
    def refuse(*args):
        raise OSError(code, "no locks")

    monkeypatch.setattr(locks, "_set", refuse)

    @fp.cached
    def job():
        tally()
        time.sleep(0.05)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: job(), range(4)))
    assert (job(), tally.count) == (None, 1)


def test_a_sweep_spares_work_that_no_lock_protects(here, store, monkeypatch):
    def refuse(*args):
        raise OSError(errno.ENOLCK, "no locks")

    monkeypatch.setattr(locks, "_set", refuse)
    started, swept = threading.Event(), threading.Event()

    @fp.cached(ignore=["started", "swept"])
    def job():
        started.set()
        return swept.wait(30)

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(job)
        started.wait(30)
        python("-m", "fingerprint", "cache", "prune")
        work = list(store.glob("*/work/fn-*"))
        swept.set()
    assert (result.result(), len(work)) == (True, 1)


def test_a_forked_child_neither_holds_nor_frees_its_parents_lock(here):
    code = """
import os, fingerprint as fp
from fingerprint.store.layout import Address
from fingerprint.store.stores import open_store
local, address = open_store(None).local, Address("fn-job", "0" * 32)
held = local.lock(address)
held.try_acquire()
for _ in range(2):
    if os.fork() == 0:
        held.release()
        os._exit(local.lock(address).try_acquire())
    print(os.wait()[1])
"""
    assert python("-c", code).stdout == "0\n0\n"


def test_the_work_of_the_first_release_is_swept_unless_it_is_locked(store):
    from filelock import FileLock

    work = store / "fingerprint-v1/work"
    live, dead = (f"{work}/fn-job.{digit * 32}" for digit in "12")
    for stem in (live, dead):
        Path(f"{stem}.{'a' * 16}").mkdir(parents=True)
    with FileLock(f"{live}.lock"):
        open_store(None).local.sweep()
    assert [path.name[:8] for path in work.iterdir() if path.is_dir()] == ["fn-job.1"]
