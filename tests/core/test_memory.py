"""`Memory` takes the place of joblib's."""

import asyncio
import copy
import datetime
import os
import pickle
import time

import numpy as np
import pytest

import fingerprint as fp

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def block(n, verbose=False):
    return bytes(10_000 + n)


def stored(function, count):
    return [n for n in range(count) if function.check_call_in_cache(n)]


def test_it_caches_in_its_location(tmp_path, store, tally):
    memory = fp.Memory(tmp_path / "cache", verbose=0)

    @memory.cache(ignore=["verbose"])
    def job(n, verbose=False):
        tally()
        return n

    assert [job(1), job(1, verbose=True), memory.eval(job.__wrapped__, 2)] == [1, 1, 2]
    assert (tally.count, list(store.iterdir())) == (2, [])
    assert (job.call(1)[0], tally.count) == (1, 3)
    job.clear(warn=False)
    assert not job.check_call_in_cache(1)


def test_without_a_location_functions_just_run(store, tally):
    memory = fp.Memory(None)

    @memory.cache
    def job():
        tally()
        return "result"

    assert [job(), job(), tally.count, job.check_call_in_cache()] == ["result", "result", 2, False]
    memory.reduce_size(bytes_limit=0)
    memory.clear()
    assert (memory.location, list(store.iterdir())) == (None, [])


@pytest.mark.parametrize(
    "limit",
    [
        {"bytes_limit": "25K"},
        {"bytes_limit": 25_000},
        {"items_limit": 2},
        {"age_limit": datetime.timedelta(days=1)},
    ],
)
def test_reduce_size_removes_the_least_recently_used(tmp_path, limit):
    memory = fp.Memory(tmp_path)
    job = memory.cache(block)
    for n in range(3):
        job(n)
    os.utime(next(tmp_path.rglob(f"{job.key(1)}.entry")), (0, 0))
    memory.reduce_size()
    assert stored(job, 3) == [0, 1, 2]
    memory.reduce_size(**limit)
    assert stored(job, 3) == [0, 2]


def test_clear_leaves_other_files(tmp_path):
    memory = fp.Memory(tmp_path)
    memory.cache(block)(1)
    (tmp_path / "notes.txt").write_text("mine")
    memory.clear(warn=False)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["notes.txt"]


def test_a_validation_callback_may_refuse_an_entry(tmp_path, tally):
    def job():
        tally()

    for least, runs in ((0, 1), (0, 1), (60, 2)):
        took_long = lambda facts, least=least: facts["duration"] >= least and facts["time"] > 0
        fp.Memory(tmp_path).cache(job, cache_validation_callback=took_long)()
        assert tally.count == runs


def test_what_cannot_be_honoured_says_so(tmp_path):
    for option in ({"compress": 3}, {"verbose": 2}):
        with pytest.warns(fp.CacheWarning, match=f"does not support {next(iter(option))}="):
            fp.Memory(tmp_path, **option)
    with pytest.raises(ValueError, match="backend="):
        fp.Memory(tmp_path, backend="redis")
    with pytest.raises(ValueError, match="mmap_mode="):
        fp.Memory(tmp_path, mmap_mode="x")
    with pytest.raises(TypeError, match="location="):
        fp.Memory(5)
    with pytest.raises(ValueError, match=r"ignore= names '\*'"):
        fp.Memory(tmp_path).cache(block, ignore=["*"])


def test_it_and_its_functions_can_be_copied(tmp_path):
    memory = copy.deepcopy(fp.Memory(tmp_path))
    pickle.loads(pickle.dumps(memory.cache(block)))(1)
    assert pickle.loads(pickle.dumps(memory)).cache(block).check_call_in_cache(1)


@pytest.mark.parametrize("star", ["*", "**"])
def test_a_star_leaves_out_those_arguments(here, star):
    @fp.Memory("cache").cache(ignore=[star])
    def read(*args, **kwargs):
        return (here / "in.txt").read_text()

    (here / "in.txt").write_text("one")
    assert (read(1, a=1), read.ignore) == ("one", [star])
    hits = read.check_call_in_cache(2, a=1), read.check_call_in_cache(1, a=2)
    assert hits == (star == "*", star == "**")


@pytest.mark.parametrize("star", ["*", "**"])
def test_files_are_still_watched_with_a_star(here, star):
    read = fp.Memory("cache").cache(lambda *a, **k: open("in" + ".txt").read(), ignore=[star])  # noqa: SIM115
    for text in ("one", "other"):
        (here / "in.txt").write_text(text)
        assert read() == text


def test_without_a_location_anything_is_accepted():
    memory = fp.Memory(None, backend="redis", mmap_mode="x", compress=3, verbose=9)

    def numbers(lock):
        yield 1

    assert list(memory.cache(numbers, ignore=["nothing"], verbose=2)(iter(()))) == [1]
    assert memory.cache(max, ignore=5)(1, 2) == memory.eval(int, "2") == 2
    assert memory.cache(max).call_and_shelve(1, 2).get() == 2


def test_async_functions_have_joblibs_members(tmp_path, tally):
    @fp.Memory(tmp_path).cache
    async def job(n):
        tally()
        return n

    result, facts = asyncio.run(job.call(1))
    assert (result, sorted(facts)) == (1, ["duration", "time"])
    assert (asyncio.run(job.call_and_shelve(1)).get(), tally.count) == (1, 1)


def test_a_shelved_result_is_a_small_reference(tmp_path):
    job = fp.Memory(tmp_path).cache(block)
    pickled = pickle.dumps(job.call_and_shelve(1))
    shelved = pickle.loads(pickled)
    assert len(pickled) < 1000 and shelved.get() == block(1)
    shelved.clear()
    assert not job.check_call_in_cache(1)
    with pytest.raises(KeyError):
        shelved.get()


def test_expires_after(tmp_path, monkeypatch):
    job = fp.Memory(tmp_path).cache(block, cache_validation_callback=fp.expires_after(hours=1))
    job(0)
    assert job.check_call_in_cache(0)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert not job.check_call_in_cache(0)


def arrays():
    return {"small": np.arange(3), "turned": np.ones((200, 300)).T, "empty": np.ones(0)}


@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_arrays_are_mapped_and_writes_to_them_stay_out_of_the_store(tmp_path, mode):
    job = fp.Memory(tmp_path, mmap_mode=mode).cache(arrays)
    for result in (job(), job(), job.call_and_shelve().get()):
        assert fp.hash_object(result) == fp.hash_object(arrays())
        assert type(result["small"]) is type(result["turned"]) is np.memmap
        assert result["small"].flags.writeable == (mode != "r")
        if mode != "r":
            result["small"][0] = 9
    assert type(fp.Memory(tmp_path).cache(arrays)()["small"]) is np.ndarray
