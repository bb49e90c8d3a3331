"""`cache push` and `cache sign`: what was paid for on one machine serves on others."""

import os

import pytest
from storing import cache, put, put_segment, put_whole

import fingerprint as fp
from fingerprint.store import contents, upkeep
from fingerprint.store.entry import check_body
from fingerprint.store.stores import open_store

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def url(tmp_path):
    return (tmp_path / "shared").as_uri()


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    return lambda host: monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / host))


@pytest.fixture
def job(tally):
    def job(n):
        tally()
        return [n] * 20_000

    return job


def test_pushed_entries_hit_elsewhere(url, move_to, job, tally, tmp_path):
    fp.cached(job)(1)
    fp.cached(lambda: "another function")()
    assert len(cache("push", url, "--dry-run")["pushed"]) == 2
    assert not (tmp_path / "shared").exists()
    assert [len(cache("push", url, "job")["pushed"]) for _ in range(2)] == [1, 0]
    move_to("other")
    assert (fp.cached(store=url)(job)(1)[0], tally.count) == (1, 1)


def test_a_result_is_pushed_with_its_segments_and_borrowed_rows(url):
    store = open_store(None)
    segment, _ = put_segment("a", 10), put_segment("unrelated", 10, key="c" * 32)
    lender, rows = put(store, "lender", 1, [b"rows"])
    whole = put_whole("1", 10, files=rows)
    for _ in range(2):  # also after the shared store has lost them
        cache("push", url, whole.key)
        remote = open_store(url).remote
        assert {listed.address for listed in remote.entries()} == {segment, lender, whole}
        assert upkeep.fault(remote, whole) is None
        cache("clear", "--store", url)


def test_bad_requests_are_refused_by_name(url):
    for arguments, cause in [
        (["push", "bucket/prefix"], "expected a URL"),
        (["push", url, "nothing"], "no entry matches"),
        (["push", url, "--store", url], "local folder"),
        (["sign"], "FINGERPRINT_SECRET"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cache(*arguments)


def test_signing_keeps_what_was_computed_before_the_secret(job, tally, store, monkeypatch):
    cached = fp.cached(job)
    cached(1)
    (entry,) = store.rglob("*.entry")
    os.utime(entry, (1000, 1000))
    for secret in ("first", "second"):
        monkeypatch.setenv("FINGERPRINT_SECRET", secret)
        assert len(cache("sign", "--dry-run")["signed"]) == 1
        assert [len(cache("sign")["signed"]) for _ in range(2)] == [1, 0]
    assert entry.stat().st_mtime == 1000
    assert (cached(1)[0], tally.count) == (1, 1)


def test_signing_leaves_sections_alone_and_covers_rows(store, monkeypatch):
    opened = open_store(None)
    lender, rows = put(opened, "lender", 1, [b"rows"])
    borrower, _ = put(opened, "borrower", 2, rows)
    segment = put_segment("a", 10, size=100_000)
    sections = opened.local_header(segment)["sections"]
    before = (store / segment.entry).read_bytes()[: sum(sections)]
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    assert len(cache("sign")["signed"]) == 3
    assert [contents.load(opened.local, address)[1] for address in (lender, borrower)] == [1, 2]
    with open(store / segment.entry, "rb") as file:
        assert check_body(file, segment)["sections"] == sections
    assert (store / segment.entry).read_bytes().startswith(before)


def test_damage_is_neither_signed_nor_pushed(url, job, store, monkeypatch):
    fp.cached(job)(1)
    with open(next(store.rglob("*.entry")), "r+b") as file:
        file.seek(20_000)
        file.write(b"x")
    assert "checksum" in cache("push", url, status=1)["skipped"][0]["problem"]
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    assert "checksum" in cache("sign", status=1)["skipped"][0]["problem"]


def test_fetched_entries_are_signed_only_on_request(url, move_to, job, tally, monkeypatch):
    shared = fp.cached(store=url)(job)
    shared(1)
    move_to("other")
    shared(1), shared(2)
    cache("push", f"{url}-second")
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    assert "cache sign" in cache("push", url, status=1)["skipped"][0]["problem"]
    done = cache("sign", status=1)
    assert [entry["key"] for entry in done["signed"]] == [shared.key(2)]
    assert "--all" in done["skipped"][0]["problem"]
    assert len(cache("sign", "--all")["signed"]) == 1
    shared(1)  # a hit replaces the unsigned copy, and so does a push
    assert len(cache("push", url)["pushed"]) == 1
    move_to("third")
    assert (shared(1)[0], shared(2)[0], tally.count) == (1, 2, 2)


def test_what_an_earlier_release_shared_counts_as_fetched(job, store, monkeypatch):
    fp.cached(job)(1)
    next(store.rglob("*.entry")).with_suffix(".sent").write_text("0123456789abcdef\n")
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    assert cache("sign", status=1)["signed"] == []
