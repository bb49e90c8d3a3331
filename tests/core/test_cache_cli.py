import os
import re
import time
from pathlib import Path

import pytest
from storing import cache, printed

import fingerprint as fp
from fingerprint.store import contents
from support import cli, running, start


def trip():
    Path("unpickled").touch()
    return Tripwire()


class Tripwire:
    def __reduce__(self):
        return trip, ()


@fp.cached
def prepare(n):
    return bytes(100_000), Tripwire()


@fp.cached
def plain(n):
    return [n] * 1000


def keys(entries):
    return [entry["key"] for entry in entries]


def entry_of(store, key):
    (path,) = (path for path in store.rglob("*.entry") if key in str(path))
    return path


@pytest.fixture(autouse=True)
def entries(here, store):
    """Three entries, last used 1, 20 and 40 days ago."""
    for n, days in enumerate([1, 20, 40]):
        prepare(n)
        when = time.time() - days * 86400
        os.utime(entry_of(store, prepare.key(n)), (when, when))
    Path("unpickled").unlink()  # a writer loads its result once, to see that it comes back
    yield [prepare.key(n) for n in range(3)]
    assert not Path("unpickled").exists()


def test_ls_puts_the_last_used_first(entries):
    plain(1)
    assert keys(cache("ls")) == [plain.key(1), *entries]
    assert keys(cache("ls", "prepare")) == entries
    assert re.fullmatch(r"3 entries, 3\d\d\.\d kB", printed("ls", "prepare").splitlines()[-1])


def test_why_explains_the_latest_miss(entries):
    assert printed("why").splitlines()[1].startswith("  prepare → n   ")
    assert cache("why", entries[1][:8])["changes"][0]["message"] == "0 → 1"
    assert cli("cache", "why", "nothing").returncode == 2


def test_verify_finds_damage(entries, store):
    assert cli("cache", "verify").returncode == 0
    with open(entry_of(store, entries[1]), "r+b") as file:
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
    os.utime(entry_of(store, plain.key(1)), (0, 0))
    plain(1)
    assert keys(cache("ls"))[0] == plain.key(1)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--max-size=lots", "expected a size"),
        ("--max-size=-1GB", "expected a size"),
        ("--max-size=20", "ambiguous"),
        ("--older-than=30", "expected an age"),
        ("--older-than=6M", "ambiguous"),
    ],
)
def test_a_bad_limit_removes_nothing(option, cause):
    with pytest.raises(ValueError, match=cause):
        printed("prune", option)
    assert len(cache("ls")) == 3


def test_trouble_is_one_line():
    done = cli("cache", "prune", "--older-than=6M")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_ls_and_stats_show_the_time_taken_and_saved():
    nap = fp.cached(lambda: time.sleep(0.05))
    for _ in range(4):
        nap()
    seconds = cache("ls")[0]["seconds"]
    prepared, napped = cache("stats")
    assert seconds >= 0.05
    assert (napped["entries"], napped["hits"], napped["saved"]) == (
        1,
        3,
        pytest.approx(3 * seconds),
    )
    assert (prepared["entries"], prepared["hits"], prepared["size"] // 100_000) == (3, 0, 3)
    assert printed("stats").splitlines()[-1].split()[:4:3] == ["4", "3"]


def test_why_and_inputs_name_the_file_that_was_read():
    count = fp.cached(lambda: len(Path("train.csv").read_text()))
    for text in ("one", "three"):
        Path("train.csv").write_text(text)
        count()
    assert printed("why").splitlines()[1].split(maxsplit=1) == ["train.csv", "content changed"]
    assert "train.csv" in printed("inputs").splitlines()[1]
    assert printed("inputs", "prepare").splitlines()[1] == "  nothing outside its key"


EDITED = """
import fingerprint as fp
def clean(text): return text.<<lower ~ upper>>()
def make(suffix):
    @fp.cached
    def tidy(text): return clean(text) + suffix
    return tidy
obj = make("!"), make("?")
"""


@pytest.mark.parametrize("sides", [(0, 1), (0, 1, 0)])
def test_prune_can_drop_just_the_entries_of_edited_code(sides):
    for side in sides:
        time.sleep(0.02)
        with running(EDITED, side) as functions:
            current = {function.key(text) for function in functions for text in "ab"}
            assert all(function(text) for function in functions for text in "ab")
    assert len(cache("prune", "--edited")["removed"]) == 4
    assert set(keys(cache("ls", "tidy"))) == current
    assert len(cache("ls", "prepare")) == 3


def test_clear_leaves_other_files(store, entries):
    group = next(store.rglob("*.entry")).parent
    others = [
        store / "notes.txt",
        store / f"{entries[0]}.entry",
        group / "notes.entry",
        store / "fingerprint-v1/work/x",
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
    while not cache("ls", "<lambda>"):
        time.sleep(0.01)
    for _ in range(30):
        printed("clear")
        time.sleep(0.005)
    Path("stop").touch()
    assert (reader.communicate()[1], reader.returncode) == ("", 0)


def test_why_prints_a_notice_after_the_causes(monkeypatch):
    save = contents.save

    def save_with_notice(local, address, work, value, fields, *rest, **options):
        return save(
            local, address, work, value, fields | {"notice": "only in order"}, *rest, **options
        )

    monkeypatch.setattr(contents, "save", save_with_notice)
    plain(2), plain(3)
    *_, cause, notice = printed("why").splitlines()
    assert (cause.endswith("→ 3"), notice) == (True, "only in order")
