"""Digests that are kept across processes."""

import os
import sqlite3
import time
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint.rules import index
from fingerprint.rules.files import file_digest
from support import python


@pytest.fixture
def remember(here):
    """Asks as a new process would, and says whether the value had to be worked out."""

    def ask(tag="length"):
        index.keep_in(None)
        index._index_in.cache_clear()
        index.keep_in(str(here / "index"))
        computed = []

        def compute():
            computed.append(True)
            return Path("a").read_bytes()

        return index.remembered(tag, ["a"], compute), bool(computed)

    Path("a").write_text("one")
    return ask


def test_a_value_lasts_until_its_file_changes(remember):
    assert [remember(), remember(), remember("other")] == [
        (b"one", True),
        (b"one", False),
        (b"one", True),
    ]
    before = os.stat("a")
    Path("a").write_text("two")
    os.utime("a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert remember() == (b"two", True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-3],
        lambda text: text.replace(b"6f6e65", b"6f6e66"),
        lambda text: b"\xff" * 9,
    ],
)
def test_damage_costs_only_time(remember, damage):
    remember()
    (shard,) = Path("index").iterdir()
    shard.write_bytes(damage(shard.read_bytes()))
    assert [remember(), remember()] == [(b"one", True), (b"one", False)]


def test_an_index_that_cannot_be_written_costs_only_time(remember):
    Path("index").write_text("in the way")
    assert [remember(), remember()] == [(b"one", True)] * 2


def test_a_file_that_changes_while_it_is_read_is_not_remembered(remember):
    def read_during_an_edit():
        Path("a").write_text("two")
        return b"one"

    index.remembered("length", ["a"], read_during_an_edit)
    assert index.recall(index.key_of("length", [os.stat("a")])) is None


def test_the_index_stays_small(here, monkeypatch):
    monkeypatch.setattr(index, "_LARGEST_SHARD", 1000)
    kept = index.Index(str(here))
    for n in range(100):
        kept.set(f"{n:032x}", b"x")
    assert os.path.getsize("00") <= 1000
    assert index.Index(str(here)).get(f"{99:032x}") == b"x"


def test_a_new_process_does_not_read_an_unchanged_input(here):
    Path("a.txt").write_text("one")
    time.sleep(0.03)
    program = (
        "import sys, fingerprint as fp\n"
        "sys.addaudithook(lambda event, args: event == 'open' and args[0] == 'a.txt' and print('read'))\n"
        "fp.cached(lambda file: 0)(fp.File('a.txt'))"
    )
    assert [python("-c", program).stdout for _ in range(2)] == ["read\n", ""]


def test_hashing_alone_installs_and_writes_nothing(here, store):
    Path("a.txt").write_text("one")
    program = (
        "import os, sys, types\n"
        "sys.addaudithook(lambda event, args: event == 'sys.addaudithook' and print('hook'))\n"
        "import fingerprint as fp\n"
        "fp.hash_object(fp.File('a.txt')), fp.cached(lambda file: 0).key(fp.File('a.txt'))\n"
        "assert type(os.stat) is types.BuiltinFunctionType"
    )
    assert python("-c", program).stdout == ""
    assert not list(store.iterdir())


def test_reading_a_database_leaves_its_locks(here):
    database = sqlite3.connect("a.db", isolation_level=None)
    database.executescript("create table t(x); begin exclusive")
    assert file_digest("a.db").hex() != fp.hash_object(fp.File("a.db"))
    other = "import sqlite3; sqlite3.connect('a.db', timeout=0).execute('select * from t')"
    assert "locked" in python("-c", other, check=False).stderr
    database.close()


@pytest.mark.parametrize("system", ["nfs4", "fuse.s3fs", "lustre"])
def test_on_a_network_a_status_from_the_cache_is_not_trusted(remember, monkeypatch, system):
    Path("mounts").write_text(f"36 35 0:99 / /data rw shared:1 - {system} host:/data rw\n")
    monkeypatch.setattr(index, "_MOUNTS", "mounts")
    is_local = index._is_local.__wrapped__
    monkeypatch.setattr(index, "_is_local", lambda device: is_local(99))
    old = os.stat("a")
    monkeypatch.setattr(index, "_stat", lambda path: old)  # until the file is opened
    assert [remember(), remember()] == [(b"one", True), (b"one", False)]
    digest = file_digest("a", remember=True)
    Path("a").write_text("two")
    assert remember() == (b"two", True)
    assert file_digest("a", remember=True) != digest
