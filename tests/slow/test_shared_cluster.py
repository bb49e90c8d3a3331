"""Workers on a cluster, each with a local store of its own, that share a bucket."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distributed import Client
from pipelines.conftest import bucket, endpoint, s3  # noqa: F401

from support import python, start, write


def test_two_racing_hosts_both_end_with_a_whole_result(bucket, here):  # noqa: F811
    write(
        f"""
        import os, time, fingerprint as fp
        @fp.cached(store={bucket!r})
        def job():
            with open("started", "a") as log:
                log.write("x")
                log.flush()
                while os.fstat(log.fileno()).st_size < 2: time.sleep(0.01)
            return os.urandom(1) * 12_000_000
        result = job()
        print(len(result), len(set(result)))
        """
    )
    run = lambda host: python("-W", "error::UserWarning", "main.py", FINGERPRINT_STORE=host).stdout
    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(run, "ab"), run("c")] == ["12000000 1\n"] * 3
    assert Path("started").read_text() == "xx"


DRIVER = """
import os, sys, time, fingerprint as fp
from distributed import Client
SCALE = 3
def scaled(n): return n * SCALE
@fp.cached(store=os.environ["BUCKET"], ignore=["./ran-*", "./hold"])
def job(n):
    open(f"ran-{n}-{os.getpid()}", "w").close()
    while n == 3 and os.path.exists("hold"): time.sleep(0.01)
    return scaled(n)
with Client(sys.argv[1]) as client:
    assert set(client.run(lambda: job.key(1)).values()) == {job.key(1)}
    print(client.gather(client.map(job, range(6), pure=False)))
"""


def test_a_cluster_survives_a_killed_worker_and_shares_its_results(
    bucket,  # noqa: F811
    here,
    monkeypatch,
):
    from distributed import LocalCluster

    monkeypatch.setenv("BUCKET", bucket)
    write(DRIVER)
    workers = []

    def add_workers(*hosts):
        for host in hosts:
            monkeypatch.setenv("FINGERPRINT_STORE", str(here / host))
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
