"""`Memory` takes the place of joblib's."""

import copy
import datetime
import os
import pickle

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
    for option in ({"compress": 3}, {"mmap_mode": "r"}, {"verbose": 2}):
        with pytest.warns(fp.CacheWarning, match=f"does not support {next(iter(option))}="):
            fp.Memory(tmp_path, **option)
    with pytest.warns(fp.CacheWarning, match="mmap_mode"):
        job = fp.Memory(tmp_path).cache(block, mmap_mode="r")
    with pytest.raises(ValueError, match="backend="):
        fp.Memory(tmp_path, backend="redis")
    with pytest.raises(NotImplementedError, match="call_and_shelve"):
        job.call_and_shelve(1)


def test_it_and_its_functions_can_be_copied(tmp_path):
    memory = copy.deepcopy(fp.Memory(tmp_path))
    pickle.loads(pickle.dumps(memory.cache(block)))(1)
    assert pickle.loads(pickle.dumps(memory)).cache(block).check_call_in_cache(1)
