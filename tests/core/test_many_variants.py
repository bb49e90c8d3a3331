"""A key with many variants: a miss reads few of them, and each still serves when it should."""

import os
import random
import shutil
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint.store.local import LocalStore
from fingerprint.store.remote import RemoteStore
from support import spy

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def job(here, tally):
    def job():
        tally()
        return Path("data" + ".txt").read_text(), os.environ.get("FLAVOUR")

    return job


def visit(job, texts):
    for text in map(str, texts):
        Path("data.txt").write_text(text)
        assert job()[0] == text


def test_a_miss_reads_few_variants_and_every_one_still_serves(job, tally, monkeypatch):
    job = fp.cached(job)
    visit(job, range(60))
    opened = spy(monkeypatch, LocalStore, "open")
    visit(job, [60])
    assert len(opened) < 16
    visit(job, range(61))
    assert tally.count == 61
    Path("data.txt").write_text("new")
    assert [(change.path, change.message) for change in job.why()] == [
        ("data.txt", "content changed")
    ]


def test_each_combination_of_two_inputs_is_computed_once(job, tally, monkeypatch):
    job, chance, seen = fp.cached(job), random.Random(0), set()
    for _ in range(150):
        text, flavour = str(chance.randrange(7)), chance.choice([None, *"abcde"])
        Path("data.txt").write_text(text)
        monkeypatch.setenv("FLAVOUR", flavour or "")
        if flavour is None:
            monkeypatch.delenv("FLAVOUR")
        seen.add((text, flavour))
        assert (job(), tally.count) == ((text, flavour), len(seen))


def test_an_input_that_is_now_ignored_rules_nothing_out(job, tally, monkeypatch):
    for text in ("one", "two"):
        for flavour in range(15):
            monkeypatch.setenv("FLAVOUR", f"{text} {flavour}")
            visit(fp.cached(job), [text])
    monkeypatch.setenv("FLAVOUR", "new")
    visit(fp.cached(ignore=["$FLAVOUR"])(job), ["one"])
    assert tally.count == 30


def test_a_damaged_index_loses_nothing(job, tally, store):
    job = fp.cached(job)
    visit(job, range(20))
    (index,) = store.rglob("*.index")
    index.write_bytes(index.read_bytes().replace(b"data.txt", b"dada.txt"))
    visit(job, range(20))
    assert tally.count == 20


def test_shared_variants_are_passed_over_too(job, tally, store, tmp_path_factory, monkeypatch):
    job = fp.cached(store=tmp_path_factory.mktemp("shared").as_uri())(job)
    visit(job, range(30))
    shutil.rmtree(store)
    visit(job, [30, 31])
    opened = spy(monkeypatch, RemoteStore, "open")
    visit(job, [32])
    assert len(opened) < 12
    visit(job, range(33))
    assert tally.count == 33
