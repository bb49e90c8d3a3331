"""Machines, each with a local store of its own, that share a bucket."""

import json
import os
import signal
import socket
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from datasets import Dataset
from distributed import Client

import fingerprint as fp
import fingerprint.datasets
from support import cli, python, start, write

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    return lambda host: monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / host))


@pytest.fixture(params=["s3", "file"])
def url(request, tmp_path):
    return (
        request.getfixturevalue("bucket") if request.param == "s3" else f"file://{tmp_path}/shared"
    )


def test_another_host_hits(url, move_to, tally):
    job = fp.cached(store=url)(lambda n: tally() or [n])
    rows = Dataset.from_dict({"n": [1]})
    for host in "ab":
        move_to(host)
        assert job(1) == [1]
        assert fp.datasets.map(rows, lambda row: tally() or {"m": 2}, store=url)[0] == {
            "n": 1,
            "m": 2,
        }
    move_to("c")
    assert (tally.count, bool(job.why(1)), len(job.why(2))) == (2, False, 1)


def test_a_result_computed_alone_is_shared_on_its_next_hit(bucket, move_to, tally):
    job = lambda: tally()
    fp.cached(job)()
    fp.cached(store=bucket)(job)()
    move_to("b")
    fp.cached(store=bucket)(job)()
    assert tally.count == 1


def test_two_racing_hosts_both_end_with_a_whole_result(bucket, here):
    write(
        f"""
        import os, time, fingerprint as fp
        @fp.cached(store={bucket!r})
        def job():
            open(f"started{{os.getpid()}}", "w").close()
            while len([name for name in os.listdir() if name.startswith("started")]) < 2: time.sleep(0.01)
            return os.urandom(1) * 12_000_000
        result = job()
        print(len(result), len(set(result)))
        """
    )
    run = lambda host: python("-W", "error::UserWarning", "main.py", FINGERPRINT_STORE=host).stdout
    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(run, "ab"), run("c")] == ["12000000 1\n"] * 3
    assert len(list(here.glob("started*"))) == 2


def test_a_damaged_or_unsigned_shared_entry_is_replaced(bucket, s3, move_to, tally, monkeypatch):
    job = fp.cached(store=bucket)(lambda: tally() or "result")
    job()
    (name,) = s3.find(bucket)
    s3.pipe_file(name, s3.cat_file(name).replace(b"result", b"Result"))
    for host, secret, cause in (("b", "", "checksum"), ("c", "ours", "not signed")):
        move_to(host)
        monkeypatch.setenv("FINGERPRINT_SECRET", secret)
        with pytest.warns(fp.CacheWarning, match=cause):
            assert job() == "result"
    move_to("d")
    assert (job(), tally.count) == ("result", 3)


@pytest.mark.parametrize("silent", [False, True])
def test_an_unreachable_store_warns_once(bucket, monkeypatch, tally, silent):
    with socket.socket() as server, warnings.catch_warnings(record=True, action="always") as caught:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        job = fp.cached(store=bucket)(lambda n: tally() or n)
        assert [job(1), job(2), job(1), tally.count] == [1, 2, 1, 2]
    (warning,) = (str(w.message) for w in caught if w.category is fp.CacheWarning)
    assert warning.startswith(f"cannot reach {bucket}")


def test_the_commands_work_on_a_bucket(bucket, s3):
    rows = Dataset.from_dict({"n": [1]})
    for by in (1, 2):
        fp.datasets.map(rows, lambda row, by: {"n": by}, fn_kwargs={"by": by}, store=bucket)
    s3.pipe_file(f"{bucket}/fingerprint-v1/notes.txt", b"mine")

    def cache(*arguments):
        return json.loads(cli("cache", *arguments, "--store", bucket, "--json").stdout)

    assert len(cache("ls")) == 2
    assert cache("verify") == {"checked": 2, "damaged": []}
    assert [change["message"] for change in cache("why")["changes"]] == ["1 → 2"]
    assert cache("prune", "--older-than", "1d")["removed"] == []
    assert len(cache("clear")["removed"]) == 2
    assert [name.rpartition("/")[2] for name in s3.find(bucket)] == ["notes.txt"]


DRIVER = """
import os, sys, time, fingerprint as fp
from distributed import Client
SCALE = 3
def scaled(n): return n * SCALE
@fp.cached(store=os.environ["BUCKET"])
def job(n):
    open(f"ran-{n}-{os.getpid()}", "w").close()
    while n == 3 and os.path.exists("hold"): time.sleep(0.01)
    return scaled(n)
with Client(sys.argv[1]) as client:
    assert set(client.run(lambda: job.key(1)).values()) == {job.key(1)}
    print(client.gather(client.map(job, range(6), pure=False)))
"""


def test_a_cluster_survives_a_killed_worker_and_shares_its_results(
    bucket, here, monkeypatch, move_to
):
    from distributed import LocalCluster

    monkeypatch.setenv("BUCKET", bucket)
    write(DRIVER)
    workers = []

    def add_workers(*hosts):
        for host in hosts:
            move_to(host)
            options = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
            workers.append(start("-m", "distributed.cli.dask_worker", address, *options))

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        try:
            add_workers("a", "b")
            client.wait_for_workers(2, timeout=120)
            Path("hold").touch()
            driver = start("main.py", address)
            while not (held := list(here.glob("ran-3-*"))):
                assert driver.poll() is None, driver.communicate()
                time.sleep(0.01)
            os.kill(int(held[0].name.split("-")[2]), signal.SIGKILL)
            Path("hold").unlink()
            assert driver.communicate(timeout=120)[0] == "[0, 3, 6, 9, 12, 15]\n"
            assert len(list(here.glob("ran-*"))) == 7

            for worker in workers:
                worker.kill()
            while client.scheduler_info()["workers"]:
                time.sleep(0.01)
            add_workers("c")
            client.wait_for_workers(1, timeout=120)
            assert python("main.py", address).stdout == "[0, 3, 6, 9, 12, 15]\n"
            assert len(list(here.glob("ran-*"))) == 7
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
