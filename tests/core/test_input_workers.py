"""A call is watched in the threads, tasks and processes that work for it, and in no others."""

import asyncio
import functools
import multiprocessing
import os
import queue
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest

import fingerprint as fp
from support import python, write

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "error::fingerprint.CacheWarning"
)


def read(name):
    return Path(f"{name}.txt").read_text()


def in_a_thread(name):
    found = []
    thread = threading.Thread(target=lambda: found.append(read(name)))
    thread.start()
    thread.join()
    return found[0]


def assert_follows(function, tally):
    """It sees an edit, and hits without one."""
    for text, count in (("one", 1), ("one", 1), ("two", 2), ("one", 2)):
        Path("a.txt").write_text(text)
        assert (function("a"), tally.count) == (text, count)


def test_a_thread_and_the_threads_that_it_starts(here, tally):
    @fp.cached
    def load(name):
        tally()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(in_a_thread, name).result()

    assert_follows(load, tally)


CONTEXT = multiprocessing.get_context("spawn" if os.name == "nt" else "fork")
POOLS = {
    "threads": lambda: ThreadPoolExecutor(1),
    "thread pool": lambda: ThreadPool(1),
    "processes": lambda: ProcessPoolExecutor(1, CONTEXT),
    "process pool": lambda: CONTEXT.Pool(1),
}


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("nested", [False, True])
def test_a_pool_that_was_there_before(here, tally, kind, nested):
    with POOLS[kind]() as pool:
        list(pool.map(abs, [1]))

        @fp.cached
        def load(name):
            tally()
            return next(iter(pool.map(cached_read if nested else read, [name])))

        assert_follows(load, tally)


@fp.cached
def cached_read(name):
    return read(name)


def test_a_worker_behind_a_queue(here, tally):
    jobs, results = queue.Queue(), queue.Queue()

    def serve():
        for name in iter(jobs.get, None):
            results.put(read(name))

    @fp.cached(ignore=["jobs", "results"])
    def load(name):
        tally()
        jobs.put(name)
        return results.get()

    threading.Thread(target=serve, daemon=True).start()
    assert_follows(load, tally)
    jobs.put(None)


def test_calls_side_by_side_keep_their_own_inputs(here, tally):
    barrier = threading.Barrier(2)

    @fp.cached(ignore=["barrier"])
    def load(name):
        tally()
        barrier.wait(30)
        text = read(name)
        barrier.wait(30)
        return text

    write("## a.txt\none\n## b.txt\ntwo\n")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(load, "ab"))
    Path("b.txt").unlink()
    assert (load("a"), tally.count) == ("one\n", 2)


def test_a_memo_that_a_call_beside_fills_brings_its_file(here):
    started, filled, used = threading.Event(), threading.Event(), threading.Event()

    def make():
        table = functools.cache(lambda name: read(name))

        @fp.cached(ignore=["started", "filled", "used"])
        def look_up(fills):
            started.set()
            if not fills:
                filled.wait(30)
            found = table("a")
            if fills:
                filled.set()
                used.wait(30)
            return found

        return look_up

    write("## a.txt\none\n")
    look_up = make()
    with ThreadPoolExecutor(2) as pool:
        user = pool.submit(look_up, False)
        started.wait(30)
        pool.submit(look_up, True)
        assert user.result() == "one\n"
        used.set()
    write("## a.txt\ntwo\n")
    assert make()(False) == "two\n"


def test_tasks(here, tally):
    async def fetch(name):
        await asyncio.sleep(0.01)
        return await asyncio.get_running_loop().run_in_executor(None, read, name)

    @fp.cached
    async def load(name):
        tally()
        return await asyncio.create_task(fetch(name))

    async def both():
        return await asyncio.gather(load("a"), load("b"))

    write("## a.txt\none\n## b.txt\ntwo\n")
    asyncio.run(both())
    Path("b.txt").write_text("2")
    assert (asyncio.run(both()), tally.count) == (["one\n", "2"], 3)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_process_reports_what_it_reads_and_writes(here, method):
    write(f"""
        import multiprocessing, os, pathlib
        import fingerprint as fp
        def copy(name):
            pathlib.Path(name + ".out").write_text(open(name + ".txt").read())
        @fp.cached
        def run(name):
            print("ran")
            process = multiprocessing.get_context({method!r}).Process(target=copy, args=[name])
            process.start()
            process.join()
        if __name__ == "__main__":
            for text in ("one", "one", "two"):
                pathlib.Path("a.txt").write_text(text)
                run("a")
                print(open("a.out").read(), flush=True)
    """)
    assert python("-u", "main.py").stdout.split() == "ran one one ran two".split()
