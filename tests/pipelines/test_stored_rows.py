"""The Arrow files of stored datasets, over time and between users."""

import os
import pickle
import random
from pathlib import Path

import pytest
from core.test_variants import KEY, put
from datasets import Dataset

import fingerprint as fp
from fingerprint.store import contents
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


def test_lenders_travel_with_the_entry_that_borrows(tmp_path, monkeypatch):
    url = (tmp_path / "shared").as_uri()
    first = open_store(url)
    lender, rows = put(first, "lender", 1, [b"rows"])
    borrower, _ = put(first, "borrower", 2, rows)
    first.share(borrower)

    monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / "second"))
    second = open_store(url)
    assert set(second.headers(second.variants(KEY))) == {lender, borrower}
    assert second.peek(lender) == 1
    assert not second.local.variants(KEY)
    assert second.fetch(borrower, str(tmp_path))
    assert contents.load(second.local, borrower)[1] == 2
    assert set(second.local.variants(KEY)) == {lender, borrower}


def test_verify_computes_a_step_again_and_keeps_the_new_rows(monkeypatch):
    rows, server = Dataset.from_dict({"n": [1, 2]}), {"label": "old"}

    def label():
        labelled = fp.datasets.map(rows, lambda row: {"label": server["label"]}, ignore=["server"])
        return labelled[:]["label"]

    label()
    server["label"] = "new"
    assert label() == ["old", "old"]
    monkeypatch.setenv("FINGERPRINT_VERIFY", "1")
    with pytest.warns(fp.CacheWarning, match="differs from what it returns now"):
        assert label() == ["new", "new"]
    monkeypatch.delenv("FINGERPRINT_VERIFY")
    assert label() == ["new", "new"]
