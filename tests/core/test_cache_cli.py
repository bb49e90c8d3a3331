import json
import os
import time
from pathlib import Path

import pytest

import fingerprint as fp
from support import cli, start


class Tripwire:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@fp.cached
def prepare(n):
    return bytes(100_000), Tripwire()


@fp.cached
def plain(n):
    return [n] * 1000


def cache(*arguments):
    return json.loads(cli("cache", *arguments, "--json").stdout)


def keys(entries):
    return [entry["key"] for entry in entries]


@pytest.fixture(autouse=True)
def entries(here, store):
    """Three entries, last used 1, 20 and 40 days ago."""
    for n, days in enumerate([1, 20, 40]):
        prepare(n)
        when = time.time() - days * 86400
        os.utime(next(store.rglob(f"{prepare.key(n)}.entry")), (when, when))
    yield [prepare.key(n) for n in range(3)]
    assert not Path("unpickled").exists()


def test_ls_puts_the_last_used_first(entries):
    plain(1)
    assert keys(cache("ls")) == [plain.key(1), *entries]
    assert keys(cache("ls", "prepare")) == entries
    assert cli("cache", "ls", "prepare").stdout.splitlines()[-1].startswith("3 entries, 30")


def test_why_explains_the_latest_miss(entries):
    assert cli("cache", "why").stdout.splitlines()[1].startswith("  prepare → n   ")
    assert cache("why", entries[1][:8])["changes"][0]["message"] == "0 → 1"
    assert cli("cache", "why", "nothing").returncode == 2


def test_verify_finds_damage(entries, store):
    assert cli("cache", "verify").returncode == 0
    with open(next(store.rglob(f"{entries[1]}.entry")), "r+b") as file:
        file.seek(50_000)
        file.write(b"x")
    assert keys(cache("verify")["damaged"]) == [entries[1]]
    assert cli("cache", "verify").returncode == 1


def test_prune_removes_the_least_recently_used(entries):
    assert keys(cache("prune", "--max-size", "150kB", "--dry-run")["removed"]) == entries[:0:-1]
    assert (
        keys(cache("prune", "--older-than", "30d", "--max-size", "20GB")["removed"]) == entries[2:]
    )
    assert keys(cache("ls")) == entries[:2]


def test_a_hit_counts_as_use(store):
    plain(1)
    os.utime(next(store.rglob(f"{plain.key(1)}.entry")), (0, 0))
    plain(1)
    assert keys(cache("ls"))[0] == plain.key(1)


@pytest.mark.parametrize("option", ["--max-size=lots", "--max-size=-1GB", "--older-than=30"])
def test_a_bad_limit_removes_nothing(option):
    done = cli("cache", "prune", option)
    assert (done.returncode, done.stderr.count("\n"), len(cache("ls"))) == (2, 1, 3)


def test_clear_leaves_other_files(store, entries):
    group = next(store.rglob("*.entry")).parent
    others = [
        store / "notes.txt",
        store / f"{entries[0]}.entry",
        group / "notes.entry",
        group.parent / "work/x",
    ]
    for path in others:
        path.write_text("mine")
    assert len(cache("clear")["removed"]) == 3
    assert sorted(path for path in store.rglob("*") if path.is_file()) == sorted(others)


def test_clearing_is_safe_beside_a_reader():
    code = (
        "import os, fingerprint as fp\nf = fp.cached(lambda n: [n] * 1000)\n"
        "while not os.path.exists('stop'):\n    assert all(f(n) == [n] * 1000 for n in range(5))"
    )
    reader = start("-W", "error::UserWarning", "-c", code)
    statuses = [cli("cache", "clear").returncode for _ in range(5)]
    Path("stop").touch()
    assert (statuses, reader.communicate()[1], reader.returncode) == ([0] * 5, "", 0)
