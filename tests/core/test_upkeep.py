"""A store that stays small, tidy and quick to ask."""

import os
import subprocess
from pathlib import Path

import pytest
from storing import put, put_segment

import fingerprint as fp
from fingerprint.store import folders, nearest, quantities
from fingerprint.store.layout import Address
from fingerprint.store.local import LocalStore
from fingerprint.store.stores import open_store
from support import running, spy

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@fp.cached
def block(n, size=20_000):
    return bytes(size)


def test_a_size_limit_evicts_the_least_recently_used_with_few_scans(store, monkeypatch):
    monkeypatch.setenv("FINGERPRINT_MAX_SIZE", "1MB")
    scans = spy(monkeypatch, LocalStore, "entries")
    for n in range(100):
        block(n)
        block(0)
        assert size_of(store) < 1_050_000
    assert len(scans) < 15
    assert [bool(block.why(n)) for n in (0, 1, 99)] == [False, True, False]
    assert size_of(store) > 800_000


def test_a_size_limit_counts_what_was_written_without_it(store, monkeypatch):
    for n, limit in enumerate(["", "1MB", "", "", "1MB"]):
        monkeypatch.setenv("FINGERPRINT_MAX_SIZE", limit)
        block(n, 300_000)
    assert size_of(store) < 1_000_000


def test_a_result_larger_than_the_limit_stays_until_the_next(monkeypatch):
    monkeypatch.setenv("FINGERPRINT_MAX_SIZE", "10kB")
    block(1)
    assert not block.why(1)
    block(2)
    assert block.why(1)


def test_hits_are_counted_exactly_in_a_file_that_stays_small(store):
    local = open_store(None).local
    for _ in range(3000):
        local.count_hit("fn-job", "job", 0.5)
    assert local.hits("fn-job", "job") == (3000, 1500)
    assert size_of(store) < 20_000


@pytest.mark.parametrize("location", ["cache", "."])
def test_git_ignores_the_store_and_nothing_else(here, location):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("mine.txt").touch()
    job = fp.cached(store=location)(lambda: 1)
    job()
    job()
    status = subprocess.check_output(["git", "status", "--porcelain"], text=True)
    assert status == "?? mine.txt\n"


@pytest.mark.parametrize(
    ("text", "days"),
    [("30 days", 30), ("2 weeks", 14), ("30m", 1 / 48), ("12H", 0.5), ("6 months", 180)],
)
def test_ages(text, days):
    assert quantities.age(text) == pytest.approx(days * 86400)


@pytest.mark.parametrize(
    ("text", "size"), [(".5GB", 5e8), ("0", 0), ("20B", 20), ("2 KiB", 2048), ("6M", 6e6)]
)
def test_sizes(text, size):
    assert quantities.size(text) == size


def test_why_prefers_a_call_with_the_same_arguments():
    settings = {"scale": 2, "shift": 0}
    job = fp.cached(lambda n: n * settings["scale"] + settings["shift"])
    job(1)
    settings.update(scale=3, shift=1)
    for n in range(2, 40):
        job(n)
    assert [change.message for change in job.why(1)] == ["2 → 3", "0 → 1"]


def test_why_takes_self_for_state():
    class Model:
        scale = 2

        @fp.cached
        def apply(self, n):
            return n * self.scale

    model = Model()
    model.apply(1)
    model.scale = 3
    model.apply(2)
    assert all("scale" in change.path for change in model.apply.why(1))


def test_why_reads_few_entries_and_lists_none(monkeypatch):
    job = fp.cached(lambda n, m: n + m)
    for n in range(150):
        job(n, n)
    listings, opened = spy(monkeypatch, folders, "listing"), spy(monkeypatch, LocalStore, "open")
    assert [change.message for change in job.why(5, -1)] == ["5 → -1"]
    assert (listings, len(opened) < 50) == ([], True)


def test_why_finds_calls_that_were_never_noted(store):
    block(1)
    next(store.rglob("recent")).unlink()
    assert [change.message for change in block.why(2)] == ["1 → 2"]


def test_why_names_an_input_and_each_content_keeps_its_result(here, tally):
    @fp.cached
    def count(name):
        tally()
        return len(Path(name).read_text())

    for text in ("one", "three", "one"):
        Path("train.csv").write_text(text)
        assert count("train.csv") == len(text)
    assert tally.count == 2
    Path("train.csv").write_text("another")
    found = [(change.path, change.message) for change in count.why("train.csv")]
    assert found == [("train.csv", "content changed")]


def test_a_sweep_frees_what_a_killed_clear_and_a_killed_library_step_left(store):
    group = store / "fingerprint-v1/fn-job"
    for name in ("a" * 32 + ".arrow", "cache-0f.arrow", "tmpab_d1234", "../" + "1" * 32 + ".sent"):
        path = group / f"{'1' * 32}.data" / name
        (group / f"{'1' * 32}.data").mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"rows")
    open_store(None).local.sweep()
    assert size_of(store) == 0


def test_rows_are_synced_through_a_file_that_is_open_for_writing(store, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.write(descriptor, b"")))
    put(open_store(None), "rows", 1, [b"rows"])
    assert synced == [0]


TWINS = """
import first, second
obj = first.make, second.make
## first.py
import fingerprint as fp
class Row: pass
@fp.cached
def make(): return Row()
## second.py
import fingerprint as fp
class Row: pass
@fp.cached
def make(): return Row()
"""


def test_twin_functions_each_return_their_own_classes():
    with running(TWINS) as twins:
        assert [type(make()).__module__ for make in twins * 2] == ["first", "second"] * 2


def test_similar_calls_are_found_among_many_by_reading_little(store):
    local = open_store(None).local
    addresses = [Address("fn-job", f"{n:032x}") for n in range(10_000)]
    for address in addresses:
        local.note(address, [fp.hash_object(address.key)[:16], "c0de"])
    for address in (addresses[0], addresses[5000], addresses[-1]):
        found = local.similar("fn-job", [fp.hash_object(address.key)[:16], "c0de"])
        assert (found[0], addresses[-1] in found) == (address, True)
    assert max(path.stat().st_size for path in store.rglob("recent*")) < 140_000
    local.sweep()
    assert size_of(store) == 0


def test_a_miss_beside_segments_lists_none_of_them(monkeypatch):
    put_segment("a", 1)
    listings = spy(monkeypatch, folders, "listing")
    assert nearest.similar(open_store(None).local, "fn-job", {"parts": {}}) == []
    assert not [folder for folder, _ in listings if "fingerprint-v2" in folder]
