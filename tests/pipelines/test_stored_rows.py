"""The Arrow files of stored datasets, over time and between users."""

import os
import pickle
import random
from pathlib import Path

import pytest
from datasets import Dataset

import fingerprint as fp
from fingerprint.store.stores import open_store

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@fp.cached
def sample():
    return Dataset.from_dict({"n": [random.SystemRandom().random() for _ in range(10)]})


def test_refreshes_keep_only_the_rows_that_were_replaced_last(store):
    results = [sample.refresh() for _ in range(5)]
    assert len(list(store.rglob("*.arrow"))) == 2
    assert pickle.loads(pickle.dumps(results[-2]))[0] == results[-2][0]
    assert len(results[0][:]["n"]) == 10  # still mapped
    open_store(None).local.sweep()
    assert len(list(store.rglob("*.arrow"))) == 1
    assert sample()[0] == results[-1][0]


def test_what_a_killed_library_step_left_is_counted_and_freed(store):
    folder = Path(sample().cache_files[0]["filename"]).parent
    live, dead = folder / "tmpaaaaaaaa", folder / "tmpbbbb_bb1"
    for path in (live, dead):
        path.write_bytes(bytes(100_000))
    os.utime(dead, (0, 0))
    local = open_store(None).local
    assert next(local.entries()).size > 200_000
    local.sweep()
    assert (live.exists(), dead.exists()) == (True, False)
    sample.clear()
    assert not folder.exists()


def test_another_users_hit_can_be_shuffled(store, monkeypatch):
    expected = sample().shuffle(seed=0, keep_in_memory=True)[:]
    folders = [store, *(path for path in store.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    monkeypatch.chdir(store)
    root = os.geteuid() == 0  # may write anywhere
    monkeypatch.setenv("FINGERPRINT_STORE", "/proc/self/cwd" if root else ".")
    if root:
        os.seteuid(65534)
    try:
        assert sample().shuffle(seed=0)[:] == expected
    finally:
        if root:
            os.seteuid(0)
        for folder in folders:
            folder.chmod(0o755)
