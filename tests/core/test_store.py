"""Faults, with real processes."""

import asyncio
import os
import signal
import stat
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fingerprint as fp
from support import cli, python, start, write

JOB = """
import os, sys, time, fingerprint as fp
@fp.cached(ignore=["./hold"])
def job(n):
    with open("tally", "a") as tally: tally.write("x")
    while os.path.exists("hold"): time.sleep(0.01)
    return <<[n] ~ [-n]>> * int(os.environ.get("SIZE", 1))
if __name__ == "__main__":
    print(job(1)[0])
"""


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def computed():
    return Path("tally").stat().st_size if Path("tally").exists() else 0


def test_versions_of_a_function_coexist(here):
    outputs = []
    for side in (0, 1, 0, 1):
        write(JOB, side=side)
        outputs.append(python("main.py").stdout)
    assert (outputs, computed()) == (["1\n", "-1\n"] * 2, 2)


def test_any_flipped_byte_or_truncation_is_caught(store, tally):
    @fp.cached
    def job():
        tally()
        return "result"

    job()
    (entry,) = store.rglob("*.entry")
    whole = entry.read_bytes()
    places = [*range(0, len(whole), 41), whole.index(b"result"), len(whole) - 1]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places]
    for runs, spoiled in enumerate([*flipped, b"", whole[:-1], whole + b"x"], 2):
        entry.write_bytes(spoiled)
        with pytest.warns(fp.CacheWarning, match="computing it again") as caught:
            assert job() == "result"
        assert (tally.count, len(caught), caught[0].filename) == (runs, 1, __file__)


def test_an_entry_under_another_key_is_not_used(store):
    job = fp.cached(lambda n: n)
    job(1)
    (entry,) = store.rglob("*.entry")
    entry.rename(entry.with_stem(job.key(2)))
    with pytest.warns(fp.CacheWarning, match="another key"):
        assert job(2) == 2


def test_eight_processes_compute_once(here):
    write(JOB)
    Path("hold").touch()
    processes = [start("main.py") for _ in range(8)]
    wait_for(computed)
    time.sleep(1)
    Path("hold").unlink()
    assert [process.communicate() for process in processes] == [("1\n", "")] * 8
    assert computed() == 1


def test_eight_threads_compute_once():
    calls = []

    @fp.cached
    def job(n):
        calls.append(n)
        time.sleep(0.3)
        return n

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, [1] * 8)) == [1] * 8
    assert calls == [1]


def test_eight_tasks_compute_once_and_a_cancelled_one_hands_over():
    calls = []

    @fp.cached
    async def job(n):
        calls.append(n)
        await asyncio.sleep(0.3)
        return n

    async def main():
        first = asyncio.create_task(job(1))
        while not calls:
            await asyncio.sleep(0.01)
        others = asyncio.gather(*(job(1) for _ in range(8)))
        first.cancel()
        return await others

    assert (asyncio.run(main()), calls) == ([1] * 8, [1, 1])


def test_another_process_takes_over_from_a_killed_one(here, store):
    write(JOB)
    Path("hold").touch()
    first = start("main.py")
    wait_for(computed)
    second = start("main.py")
    first.kill()
    wait_for(lambda: computed() == 2)
    Path("hold").unlink()
    assert second.communicate() == ("1\n", "")
    assert not list(store.glob("*/work/*"))


def test_recursion_on_one_key_does_not_wait_for_itself():
    @fp.cached(ignore=["retries"])
    def job(retries):
        return job(retries - 1) if retries else "done"

    assert job(2) == "done"


def test_a_kill_while_writing_leaves_nothing_wrong(here, store, monkeypatch):
    write(JOB)
    monkeypatch.setenv("SIZE", "10000000")
    writer = start("main.py")
    wait_for(lambda: any(path.stat().st_size for path in store.glob("*/work/fn-*")))
    writer.send_signal(signal.SIGKILL)
    writer.wait()
    assert cli("cache", "verify").returncode == 0
    python("-c", "import fingerprint as fp; fp.cached(lambda: 'another key')()")
    assert not list(store.glob("*/work/*"))
    assert python("-W", "error", "main.py").stdout == "1\n"


def test_a_full_disk_warns_and_returns(here, store):
    write(JOB)
    limit = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"
    done = python("-c", f"{limit}; runpy.run_path('main.py', run_name='__main__')", SIZE=100_000)
    assert done.stdout == "1\n"
    assert "cannot store the result of job" in done.stderr
    assert [path for path in store.rglob("*") if path.is_file()] == []


def test_a_read_only_store_serves_hits_and_warns_on_a_miss(here, store):
    code = f"""
import os, subprocess, warnings, encodings.idna, fingerprint as fp
os.chdir({str(store)!r})
os.environ["FINGERPRINT_STORE"] = "/proc/self/cwd" if os.getuid() == 0 else "."
job = fp.cached(lambda n: print("ran") or n)
job(1)
subprocess.run(["chmod", "-R", "a=rX", "."])
if os.getuid() == 0: os.setuid(65534)  # root may write anywhere
with warnings.catch_warnings(record=True) as caught:
    print(job(1), job(2), *(warning.message for warning in caught))
"""
    assert python("-c", code).stdout.startswith(
        "ran\nran\n1 2 cannot store the result of <lambda>: "
    )


def test_a_folder_that_vanishes_warns_and_returns(store):
    import shutil

    folder = str(store)

    @fp.cached
    def job():
        shutil.rmtree(folder)
        return 1

    with pytest.warns(fp.CacheWarning, match="vanished"):
        assert job() == 1
    assert len(list(store.rglob("*.entry"))) == 1


def test_a_result_that_cannot_be_pickled_warns_and_returns():
    with pytest.warns(fp.CacheWarning, match="cannot be pickled"):
        assert list(fp.cached(lambda: (n for n in [5]))()) == [5]


def test_exceptions_are_not_cached(tally):
    @fp.cached
    def job():
        tally()
        return 1 / 0

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            job()
    assert tally.count == 2


def test_the_store_can_be_chosen_or_switched_off(tmp_path, store, tally, monkeypatch):
    job = fp.cached(store=tmp_path / "mine")(lambda: tally())
    job()
    job()
    assert (tally.count, list(store.iterdir())) == (1, [])
    monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
    job()
    job()
    assert tally.count == 3


def test_the_default_store_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("FINGERPRINT_STORE")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    fp.cached(lambda: 1)()
    (folder,) = tmp_path.rglob("fingerprint-v1")
    assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o700


class Tripwire:
    def __getstate__(self):
        return "unpickled"

    def __setstate__(self, folder):
        os.mkdir(folder)


@pytest.mark.parametrize(("writer", "cause"), [("", "not signed"), ("other", "signature is wrong")])
def test_an_entry_without_the_right_signature_is_never_unpickled(here, monkeypatch, writer, cause):
    job = fp.cached(lambda: Tripwire() if os.getenv("FINGERPRINT_SECRET") != "ours" else 1)
    monkeypatch.setenv("FINGERPRINT_SECRET", writer)
    job()
    os.rmdir("unpickled")  # its writer has loaded it once, to see that it comes back
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    with pytest.warns(fp.CacheWarning, match=cause):
        assert job() == 1
    with warnings.catch_warnings(action="error"):
        assert job() == 1
    assert not Path("unpickled").exists()
