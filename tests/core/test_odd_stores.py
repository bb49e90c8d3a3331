"""Stores on Windows, on mounts that refuse things, and in folders that several hosts share."""

import errno
import os
import shutil
import time
from pathlib import Path

import pytest
from storing import KEY, put

import fingerprint as fp
from fingerprint.store import contents, leftovers, upkeep
from fingerprint.store.stores import open_store

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def refuse(monkeypatch, name, when=lambda *paths: True):
    original = getattr(os, name)

    def refusing(*args, **options):
        if when(*map(str, args)):
            raise PermissionError(errno.EPERM, "refused")
        return original(*args, **options)

    monkeypatch.setattr(os, name, refusing)


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("empty", [False, True])
def test_a_folder_in_the_place_of_an_entry_gives_way(here, store, tally, reads, empty):
    Path("data.txt").touch()
    job = fp.cached(lambda: [tally(), reads and Path("data" + ".txt").read_text()])
    job()
    (entry,) = store.rglob("*.entry")
    entry.unlink()
    entry.mkdir()
    if not empty:
        (entry / "mine.txt").write_text("mine")
    assert job.why()
    assert (job(), tally.count) == (job(), 2)
    assert len(list(store.rglob("mine.txt"))) == (not empty)


def test_a_mount_may_refuse_chmod_and_utime(monkeypatch, tally):
    for name in ("chmod", "fchmod", "utime"):
        refuse(monkeypatch, name)
    job = fp.cached(lambda: tally())
    assert (job(), job(), tally.count) == (None, None, 1)
    address, _ = put(open_store(None), "rows", 1, [b"rows"])
    assert upkeep.damage(open_store(None).local, address) is None


def test_rows_that_outlive_their_entry_are_not_lent(store):
    opened = open_store(None)
    lender, rows = put(opened, "lender", 1, [b"rows"])
    borrower, _ = put(opened, "borrower", 2, rows)
    (store / lender.entry).unlink()
    with pytest.raises(FileNotFoundError):
        opened.local.check_files(borrower, opened.local_header(borrower))


def test_mapped_rows_that_cannot_be_moved_are_still_stored(store, monkeypatch):
    opened = open_store(None)
    refuse(
        monkeypatch,
        "replace",
        lambda old, new: old.endswith(".arrow") or (new.endswith(".arrow") and os.path.exists(new)),
    )
    for value in (1, 2):
        address, _ = put(opened, "rows", value, [b"rows"])
        assert contents.load(opened.local, address)[1] == value
        assert upkeep.damage(opened.local, address) is None


def test_an_entry_is_replaced_once_its_reader_has_closed_it(monkeypatch):
    answers = iter([True, True, True])
    refuse(monkeypatch, "replace", lambda old, new: next(answers, False))
    address, _ = put(open_store(None), "one", 1)
    assert contents.load(open_store(None).local, address)[1] == 1


def test_open_files_that_cannot_be_removed_wait_for_a_later_sweep(store, monkeypatch):
    opened = open_store(None)
    mapped, _ = put(opened, "mapped", 1, [b"rows"])
    being_read, _ = put(opened, "being read", 2)
    with monkeypatch.context() as patch:
        refuse(patch, "remove", lambda path: path.endswith((".arrow", being_read.entry)))
        assert put(opened, "mapped", 1, [b"other rows"]) and put(opened, "mapped", 1, [b"third"])
        assert [opened.local.remove(address) for address in (mapped, being_read)] == [True, False]
        opened.local.sweep()
    opened.local.sweep()
    assert not list(store.rglob("*.arrow"))


def claim_elsewhere(monkeypatch):
    """As where each host has its own locks: the key's lock looks free here."""
    with monkeypatch.context() as patch:
        patch.setattr(leftovers, "_host", lambda: "another-node")
        return Path(open_store(None).local.workshop.claim(KEY))


def test_another_hosts_work_stays_until_it_has_stood_still_for_a_day(monkeypatch):
    local = open_store(None).local
    theirs, ours = claim_elsewhere(monkeypatch), Path(local.workshop.claim(KEY))
    shard = Path(f"{theirs}.data", "shard.arrow")
    shard.parent.mkdir()
    shard.write_bytes(b"rows")
    long_ago = (time.time() - 2 * 86400,) * 2
    for path in (theirs, shard.parent):
        os.utime(path, long_ago)
    local.sweep()
    assert (theirs.exists(), shard.exists(), ours.exists()) == (True, True, False)
    os.utime(shard, long_ago)
    local.sweep()
    assert list(theirs.parent.iterdir()) == []


def test_rows_that_another_host_is_publishing_stay(store, monkeypatch, tmp_path):
    opened = open_store(None)
    address, (rows,) = put(opened, "rows", 1, [b"rows"])
    claim = claim_elsewhere(monkeypatch)
    shutil.move(store / address.entry, claim)
    opened.local.sweep()
    assert os.path.exists(rows)
    claim.unlink()
    opened.local.sweep()
    assert not os.path.exists(rows)
