"""A step sends its missing rows to an executor, and gives the library's result."""

import decimal
import itertools
import os
import pickle
import random
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from datasets import Dataset
from probes import ROWWISE, WORDS, assert_alike, numbering, run, texts

import fingerprint as fp
import fingerprint.datasets
from fingerprint.rows import tasks

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def test_threads_get_only_the_missing_rows(probe):
    with ThreadPoolExecutor(3) as pool:
        for step, options in [("map", {}), ("filter", {}), ("map", ROWWISE)]:
            with probe.failing("w5"), pytest.raises(ConnectionError):
                run(step, texts(WORDS), probe, executor=pool, **options)
            assert 0 < run(step, texts(WORDS), probe, executor=pool, **options) < 12
            assert run(step, texts(["x", *WORDS]), probe, executor=pool, **options) == 1
        names = fp.datasets.map(
            texts(WORDS), lambda row: {"by": threading.current_thread().name}, executor=pool
        )
    assert all(name.startswith("ThreadPoolExecutor") for name in names["by"])


def test_a_function_with_state_is_kept_from_the_executor():
    def counting():
        numbers = itertools.count()
        return lambda row: {"n": next(numbers)}

    with ThreadPoolExecutor(3) as pool:
        for make in (numbering, counting):
            with pytest.warns(fp.CacheWarning) as caught:
                result = fp.datasets.map(texts(WORDS), make(), executor=pool)
            assert_alike(result, texts(WORDS).map(make()))
            assert "here and not on the executor: it has state" in str(caught[0].message)


def test_a_function_without_a_result_runs_once_for_each_row_on_an_executor(probe):
    def visit(row):
        probe(row["text"])

    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            fp.datasets.map(texts(WORDS), visit, executor=pool)
    assert probe.count == 24


def test_state_that_threads_move_late_gives_no_wrong_rows():
    ranks = np.zeros(1)

    def rank(row):
        if row["text"] == "w9":
            ranks.fill(9)  # which no code is seen to write
        return {"n": ranks.sum()}

    with ThreadPoolExecutor(2) as pool, pytest.raises(RuntimeError, match="without executor="):
        fp.datasets.map(texts(WORDS), rank, executor=pool)


@pytest.fixture
def may_leave_the_executor():
    """Whether it does depends on the order of its threads. A mark would lose to the module's."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "running .* it draws from a global random generator")
        yield


@pytest.mark.usefixtures("may_leave_the_executor")
def test_threads_that_draw_late_leave_the_generator_as_the_library_does():
    def draw(step, **options):
        np.random.seed(0)
        result = step(
            texts(WORDS), lambda r: {"n": r["text"] > "w5" and np.random.rand() > 0.5}, **options
        )
        return result["n"][:], np.random.rand()

    with ThreadPoolExecutor(2) as pool:
        assert draw(fp.datasets.map, executor=pool) == draw(Dataset.map)


def test_threads_have_the_callers_context():
    def seventh(row):
        return {"n": str(decimal.Decimal(1) / 7)}

    with ThreadPoolExecutor(1) as pool, decimal.localcontext(prec=3):
        assert fp.datasets.map(texts("a"), seventh, executor=pool)["n"][0] == "0.143"


def test_an_error_comes_home_as_itself():
    class QuotaError(Exception):
        def __init__(self, used, limit):
            super().__init__(f"{used} of {limit}")
            self.limit = limit

    error = pickle.loads(pickle.dumps(tasks._Travelling(QuotaError(3, 2))))
    assert (type(error), str(error), error.limit) == (QuotaError, "3 of 2", 2)


def test_something_else_is_no_executor():
    with pytest.raises(TypeError, match=r"executor= takes a Dask client.*not int"):
        fp.datasets.map(texts(WORDS), executor=4)


def test_the_error_is_that_of_the_earliest_row():
    def fail(row):
        if row["text"] == "w1":
            time.sleep(0.3)
            raise KeyError
        if row["text"] == "w11":
            raise ValueError
        return {"n": 1}

    with ThreadPoolExecutor(4) as pool, pytest.raises(KeyError):
        fp.datasets.map(texts(WORDS), fail, executor=pool)


def test_a_worker_that_finds_other_inputs_is_not_believed(here, monkeypatch):
    def language(row):
        return {"seen": os.getenv("CORPUS_LANGUAGE")}

    def name(row):
        return {"seen": Path("name").read_text()}

    def process(row):
        print(file=sys.stderr)
        return {"seen": Path(here, "name").read_text(), "by": os.getpid()}

    os.mkdir("inner")
    Path("name").write_text("outer")
    Path("inner/name").write_text("inner")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        worker = pool.submit(os.getpid).result()
        monkeypatch.setenv("CORPUS_LANGUAGE", "fr")
        monkeypatch.setattr(sys, "argv", ["other", "arguments"])
        os.chdir("inner")
        for function, differing, expected in [
            (language, "LANGUAGE", "fr"),
            (name, "name", "inner"),
        ]:
            with pytest.warns(fp.CacheWarning, match=f"{differing} is not the same for a worker"):
                assert fp.datasets.map(texts("a"), function, executor=pool)["seen"][0] == expected
        assert fp.datasets.map(texts("ab"), process, executor=pool)["by"][:] == [worker] * 2


def test_an_executor_must_return_futures():
    class Jobs:
        def submit(self, function, *arguments):
            return [function, arguments]

    with pytest.raises(TypeError, match=r"executor= takes .*Future, not a list"):
        fp.map(abs, [1], executor=Jobs())


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes"])
def pool(request):
    if request.param == "processes":
        yield request.getfixturevalue("processes")
    else:
        with ThreadPoolExecutor(4) as threads:
            yield threads


def test_jitter_stays_on_the_executor(pool):
    def ask(n):
        if n % 4 != 3:
            time.sleep(random.uniform(0, 0.002))
        return os.getpid(), threading.get_ident()

    places = fp.map(ask, range(40), executor=pool)
    assert (os.getpid(), threading.get_ident()) not in places
    assert fp.map(ask, range(40), executor=pool) == places


def accounting(draws_at):
    """A function that adds to a count, a list and a dict of counts, and a view of those."""
    total, long, counts = 0, [], {"sizes": 0}

    def measure(row):
        nonlocal total
        size = len(row["text"])
        total += size
        counts["sizes"] += size
        if size > 2:
            long.append(row["text"].upper())
        return {"n": random.random() if row["text"] == draws_at else 0.0}

    return measure, lambda: (total, long, counts)


@pytest.mark.usefixtures("may_leave_the_executor")
@pytest.mark.parametrize("draws_at", [None, "w50"])
@pytest.mark.parametrize("step", [fp.datasets.map, fp.map, fp.imap])
def test_additions_come_home_once(pool, step, draws_at):
    def outcome(run, count, **options):
        random.seed(0)
        measure, added = accounting(draws_at)
        rows = texts(f"w{n}" for n in range(count))
        arguments = (rows, measure) if run is fp.datasets.map else (measure, list(rows))
        return [row["n"] for row in run(*arguments, **options)], added(), random.random()

    for count in (80, 80, 90):
        assert outcome(step, count, executor=pool) == outcome(map, count)


@pytest.mark.parametrize("batched", [False, True])
def test_nothing_wrong_is_stored_if_the_library_cuts_other_shards(batched, here, monkeypatch):
    def shard(self, num_shards, index, **options):
        return self.select([range(3), range(3, 12)][index], keep_in_memory=True)

    def label(given, indices, rank):
        suffix = Path("suffix").read_text()
        if not batched:
            return {"label": f"{given['text']} {rank} {suffix}"}
        return {"label": [f"{text} {len(indices)} {suffix}" for text in given["text"]]}

    options = {"num_proc": 2, "with_indices": True, "with_rank": True, "batched": batched}
    rows = texts(WORDS)
    Path("suffix").write_text("old")
    with monkeypatch.context() as future:
        future.setattr(Dataset, "shard", shard)
        with pytest.warns(fp.CacheWarning, match="shared out the rows in an unknown way"):
            result = fp.datasets.map(rows, label, **options)
        assert_alike(result, rows.map(label, **options))
    for suffix in ("old", "new"):
        Path("suffix").write_text(suffix)
        assert_alike(fp.datasets.map(rows, label, **options), rows.map(label, **options))
