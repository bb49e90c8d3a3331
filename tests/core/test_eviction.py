"""What goes when a store is too large, and how its steps are counted and shown."""

import json
import mmap
import os

import pytest
from storing import ROWS_KEY, cache, printed, put, put_call, put_segment, put_whole, save

from fingerprint.cli.summary import summary
from fingerprint.store import holds
from fingerprint.store.layout import Address
from fingerprint.store.local import LocalStore
from fingerprint.store.stores import open_store
from support import spy

NOTICE = "job changes seen, so its rows are reused only in order"


def stored():
    return {listed.address for listed in open_store(None).local.entries()}


@pytest.mark.parametrize("by", ["limit", "prune"])
def test_paid_rows_outlive_cheap_megabytes(by, monkeypatch):
    paid = {put_segment("a", 200, 18_000, seconds=200.0, days=30), put_segment("note", 0, days=90)}
    if by == "limit":
        monkeypatch.setenv("FINGERPRINT_MAX_SIZE", "1.5MB")
    cheap = [put_call(n, 1_000_000) for n in range(3)]
    if by == "prune":
        cache("prune", "--max-size", "1.5MB")
    assert stored() == {*paid, cheap[-1]}


def test_of_equal_sizes_the_quick_one_goes_although_it_was_used_last():
    slow, _ = put_call(1, 100_000, seconds=60.0, days=7), put_call(2, 100_000, seconds=0.1)
    cache("prune", "--max-size", "150kB")
    assert stored() == {slow}


def test_a_whole_result_goes_before_the_rows_that_rebuild_it():
    rows = put_segment("a", 200, 200_000, seconds=200.0)
    put_whole("1", 200, 100_000, seconds=201.0)
    cache("prune", "--max-size", "250kB")
    assert stored() == {rows}


def test_lent_rows_stay_as_long_as_their_dear_borrower():
    lender, rows = put(open_store(None), "lender", 1, [bytes(300_000)])
    whole = put_whole("1", 10, seconds=500.0, files=rows)
    put_call(1, 100_000, seconds=5.0)
    cache("prune", "--max-size", "380kB")
    assert stored() == {lender, whole}


class Step:
    pass


def test_the_limit_spares_what_is_held_and_does_not_scan_for_each_write(monkeypatch):
    store, step = open_store(None), Step()
    lasting, passing = put_segment("a", 1, 600_000), put_segment("b", 1, 600_000)
    store.hold(lasting)
    store.hold(passing, step)
    monkeypatch.setenv("FINGERPRINT_MAX_SIZE", "1MB")
    scans = spy(monkeypatch, LocalStore, "entries")
    for n in range(10):
        put_call(n, 10)
    assert len(scans) == 1
    assert {lasting, passing} <= stored()
    del step
    last = put_call(10, 200_000)
    assert {lasting, passing, last} & stored() == {lasting, last}


@pytest.mark.parametrize("system_tells", [True, False])
def test_the_limit_spares_rows_while_they_may_be_mapped(system_tells, monkeypatch, tmp_path):
    if not system_tells:
        monkeypatch.setattr(holds, "_MAPPINGS", str(tmp_path / "absent"))
    address, (path,) = put(open_store(None), "split", 1, [bytes(500_000)])
    monkeypatch.setenv("FINGERPRINT_MAX_SIZE", "100kB")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
        put_call(1, 50_000)
        assert address in stored()
    put_call(2, 50_000)
    assert (address in stored()) is not os.path.exists(holds._MAPPINGS)


def test_sizes_count_blocks_and_indexes(store):
    segments = [put_segment(name, 1) for name in "ab"]
    (store / segments[0].variants / f"{'f' * 32}.index").write_bytes(bytes(50_000))
    put_call(1, 10)
    sizes = sorted(entry["size"] for entry in cache("ls"))
    assert sizes[0] >= 4096
    assert sum(sizes[1:]) >= 50_000 + 2 * 4096


@pytest.mark.parametrize("how", ["remove", "withdraw", "sweep"])
def test_an_index_goes_with_the_last_segment(store, how):
    opened = open_store(None)
    segments = [put_segment(name, 1) for name in "ab"]
    index = store / segments[0].variants / f"{'f' * 32}.index"
    index.write_bytes(b"derived")
    for segment in segments:
        assert index.exists()
        if how == "sweep":
            (store / segment.entry).unlink()
            opened.local.sweep()
        else:
            (opened.withdraw if how == "withdraw" else opened.local.remove)(segment)
    assert not index.parent.exists()


def test_ls_shows_a_step_as_one_line_with_its_rows():
    for name in "abc":
        put_segment(name, 400, seconds=2.0, days=1)
    put_segment("note", 0, days=1)
    line, total = printed("ls").splitlines()
    assert line.startswith(ROWS_KEY) and "6.0 s" in line and line.endswith("job (1,200 rows)")
    whole = put_whole("1", 1000, seconds=7.0)
    for which in ([], ["job"], [whole.key]):
        line, total = printed("ls", *which).splitlines()
        assert line.startswith(whole.key) and line.endswith("job (1,000 rows)")
        assert total.startswith("5 entries") and total.split(", ")[1] in line
    assert sorted(entry["rows"] for entry in cache("ls")) == [0, 400, 400, 400, 1000]


def test_ls_folds_the_segments_of_release_0_2():
    whole = save(Address("fn-job", "1" * 32), 0, {"seconds": 1.0}, snapshot=b"{}")
    for name in "ab":
        fields = {"seconds": 0.5, "segment": {"units": 5, "whole": whole.key}}
        save(Address("fn-job", ROWS_KEY).varied(name), 0, fields)
    assert [line[:32] for line in printed("ls").splitlines()[:-1]] == [whole.key]


def test_why_prints_the_notice_of_a_step_that_has_only_rows():
    put_segment("a", 5)
    with pytest.raises(ValueError, match="only rows"):
        printed("why", "job")
    put_segment("note", 0, notice=NOTICE)
    assert printed("why", "job").splitlines()[-1] == NOTICE
    assert cache("why")["notice"] == NOTICE


def test_the_summary_prints_a_notice_once_and_counts_it_as_nothing():
    remark = {"event": "remark", "name": "job", "causes": [NOTICE]}
    miss = {"event": "miss", "name": "job", "causes": [f"cause {n}" for n in range(9)]}
    lines = summary(json.dumps(line).encode() for line in (miss, remark, remark)).splitlines()
    assert lines[:2] == ["fingerprint: 1 miss; 0.0 s saved", "  job  1 miss"]
    assert [line.strip() for line in lines[-2:]] == ["… and 4 more", NOTICE]
