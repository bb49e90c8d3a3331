"""Steps whose rows are computed by other processes."""

import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

import pytest
from probes import Probe, assert_alike, texts

import fingerprint as fp
import fingerprint.datasets
from support import python, write

CLUSTER = """
import collections, os, signal, sys, threading, time
from datasets import Dataset
from distributed import Client, LocalCluster
import fingerprint as fp, fingerprint.datasets

SUFFIX = "!"

def shout(text):
    return text.upper() + SUFFIX

def label(row):
    time.sleep(0.02)
    os.write(1, f"{os.getpid()}\\n".encode())
    return {"label": shout(row["text"])}

def kill_one(pid):
    while os.path.getsize("rows") < 400:
        time.sleep(0.01)
    os.kill(pid, signal.SIGKILL)

def step(count):
    start = os.path.getsize("rows")
    texts = [f"t{n}" for n in range(count)]
    rows = fp.datasets.map(Dataset.from_dict({"text": texts}), label, executor=client)
    assert rows["label"][:] == list(map(shout, texts))
    pids = open("rows").read()[start:].split()
    assert str(os.getpid()) not in pids
    return len(pids)

if __name__ == "__main__":
    report = os.dup(1)
    os.dup2(os.open("rows", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    env = {"FINGERPRINT_STORE": os.path.abspath("elsewhere")}
    with LocalCluster(n_workers=2, env=env, **options) as cluster, Client(cluster) as client:
        victim = min(client.run(os.getpid).values())
        threading.Thread(target=kill_one, args=[victim], daemon=True).start()
        counts = step(300), step(310)
        assert victim not in client.run(os.getpid).values()
    os.write(report, b"%d %d" % counts)
"""


def test_a_cluster_gets_the_missing_rows_and_may_lose_a_worker(here):
    write(CLUSTER)
    done = python("main.py")
    first, second = map(int, done.stdout.split())
    assert (300 <= first < 400, second) == (True, 10)
    assert "CacheWarning" not in done.stderr
    assert not list(Path().glob("elsewhere/**/*.entry"))


@pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
def test_a_pool_that_breaks_keeps_what_came_back(tmp_path):
    class Fatal(Probe):
        def __call__(self, text):
            if text == self.fails_at:
                os.kill(os.getpid(), signal.SIGKILL)
            super().__call__(text)

    probe, rows = Fatal(tmp_path / "probe"), texts(f"t{n}" for n in range(100))

    def label(row, index):
        probe(row["text"])
        return {"label": f"{row['text']} at {index}"}

    def step():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return fp.datasets.map(rows, label, with_indices=True, executor=pool)

    with probe.failing("t99"), pytest.raises(BrokenProcessPool):
        step()
    before = probe.count
    result = step()
    assert 0 < probe.count - before < 100
    assert_alike(result, rows.map(label, with_indices=True))


def test_a_worker_with_other_code_is_not_believed(here):
    write(
        """
        import concurrent.futures, multiprocessing
        from datasets import Dataset
        import fingerprint as fp, fingerprint.datasets, labels
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(int).result()
            labels.LABEL = "new"
            print(fp.datasets.map(Dataset.from_dict({"n": [1]}), labels.label, executor=pool)[0])
        ## labels.py
        LABEL = "old"
        def label(row):
            return {"label": LABEL}
        """
    )
    done = python("main.py")
    assert "'new'" in done.stdout
    assert "another key on a worker" in done.stderr


def test_spawned_workers_and_progress_bars(here):
    write(
        """
        import datasets, multiprocess, fingerprint.datasets, fingerprint as fp
        def double(row): return {"n": row["n"] * 2}
        if __name__ == "__main__":
            multiprocess.set_start_method("spawn")
            rows = datasets.Dataset.from_dict({"n": [1, 2]})
            for _ in range(2):
                rows = fp.datasets.map(rows, double, num_proc=2, desc="Doubling")
            print(rows["n"][:])
        """
    )
    done = python("main.py")
    assert done.stdout == "[4, 8]\n"
    assert "Doubling" in done.stderr
