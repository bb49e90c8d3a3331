"""Segments are found through an index and merged, and no fault in either gives a wrong item."""

import shutil
import signal
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint.rows import archive, index, publisher, segments
from support import cli, python, spy, start

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def negate(tally):
    return lambda n: tally() or -n


def shards(function, count, size=5):
    for shard in range(count):
        fp.map(function, range(shard * size, (shard + 1) * size))


def test_small_segments_are_merged(negate, tally, store):
    shards(negate, 100)
    assert sum(path.is_file() for path in store.rglob("*")) < 30
    assert fp.map(negate, range(500)) == [-n for n in range(500)]
    assert tally.count == 500
    assert cli("cache", "verify").returncode == 0


def test_a_stream_merges_as_it_goes(negate, tally, store, monkeypatch):
    monkeypatch.setattr(publisher, "SECONDS", 0)
    for _ in fp.imap(negate, range(99)):
        assert len(list(store.rglob("*.entry"))) < 70
    assert fp.map(negate, range(99))[-1] == -98
    assert tally.count == 99


def test_only_the_segments_that_hold_an_item_are_opened(negate, monkeypatch):
    shards(negate, 12)
    opened, read = (
        spy(monkeypatch, segments, "check_body"),
        spy(monkeypatch, segments, "read_digests"),
    )
    assert fp.map(negate, [7]) == [-7]
    assert (len(opened), len(read) < 5) == (1, True)


@pytest.mark.parametrize("harm", ["remove", "truncate", "blank"])
def test_a_harmed_index_costs_no_item(harm, negate, tally, store):
    shards(negate, 12)
    files = list(store.rglob("*.index"))
    assert files
    for file in files:
        data = file.read_bytes()
        file.unlink()
        if harm != "remove":
            file.write_bytes(data[:-9] if harm == "truncate" else data[:-200] + bytes(200))
    assert fp.map(negate, range(60)) == [-n for n in range(60)]
    assert tally.count == 60


@pytest.mark.parametrize("is_writable", [True, False])
def test_an_index_that_is_merged_in_pieces_finds_every_item(
    is_writable, negate, tally, store, monkeypatch
):
    def refuse(merge, folder):
        raise PermissionError(folder)

    monkeypatch.setattr(index, "_AT_ONCE", 7)
    monkeypatch.setattr(index, "_FEWEST_UNITS", 1)
    if not is_writable:
        monkeypatch.setattr(index._Merge, "saved", refuse)
    shards(negate, 20, size=9)  # some segments are merged away meanwhile
    assert fp.map(negate, range(181)) == [-n for n in range(181)]
    assert (tally.count, any(store.rglob("*.index"))) == (181, is_writable)


def test_a_reader_goes_on_when_its_segments_are_merged(negate, tally):
    shards(negate, 16)
    results = fp.imap(negate, range(80))
    assert next(results) == 0
    for extra in range(100, 103):
        fp.map(negate, [extra])
    assert list(results) == [-n for n in range(1, 80)]
    assert tally.count == 83


def test_a_writer_goes_on_when_its_new_segment_is_merged_at_once(negate, tally, monkeypatch):
    shards(negate, 16)
    put = archive.put

    def put_and_merge(store, address, write):
        monkeypatch.setattr(archive, "put", put)
        header = put(store, address, write)
        archive.Archive(store, address._replace(variant=""), header["function"]).tidy()
        assert not Path(store.local.path(address.entry)).exists()
        return header

    monkeypatch.setattr(archive, "put", put_and_merge)
    assert fp.map(negate, [80]) == [-80]
    assert fp.map(negate, range(81)) == [-n for n in range(81)]
    assert tally.count == 81


PROGRAM = """
import os, sys
import fingerprint as fp
from fingerprint.store.stores import Store
if sys.argv[1] == "die":  # when a merge has published its segment, and removed nothing yet
    Store.withdraw = lambda *arguments: os.kill(os.getpid(), 9)
for shard in range(int(sys.argv[2]), int(sys.argv[3])):
    assert fp.map(lambda n: os.write(1, b".") and -n, [shard]) == [-shard]
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="the exit status is that of POSIX")
def test_a_merge_that_is_killed_loses_nothing(here, store):
    Path("main.py").write_text(PROGRAM)
    killed = python("main.py", "die", 0, 30, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert (killed.stdout + python("main.py", "live", 0, 30).stdout).count(".") == 30
    assert len(list(store.rglob("*.entry"))) < 20


def test_processes_share_one_functions_items_with_no_lock(here):
    Path("main.py").write_text(PROGRAM)
    workers = [start("main.py", "live", 40 * n, 40 * n + 40) for n in range(3)]
    assert [worker.communicate() for worker in workers] == [("." * 40, "")] * 3
    assert python("main.py", "live", 0, 120).stdout == ""


def test_a_store_that_vanishes_costs_no_result(negate, store):
    results = fp.imap(negate, range(4))
    next(results)
    shutil.rmtree(store)
    assert list(results) == [-1, -2, -3]
