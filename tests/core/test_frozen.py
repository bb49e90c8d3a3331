"""What a release stored, every later one must open."""

import sys

import fingerprint as fp
from frozen import programs
from support import FROZEN, cli


def test_keys_of_data_are_the_same_on_every_python(frozen_keys, tmp_path):
    keys = {name: fp.hash_object(obj) for name, obj in programs.portable(tmp_path).items()}
    assert keys == frozen_keys["data"]


def test_keys_of_code(frozen_keys):
    assert programs.code_keys() == frozen_keys["python {}.{}".format(*sys.version_info)]


def test_a_released_snapshot_opens():
    saved = fp.Snapshot.load(FROZEN / "snapshot-v1.json")
    assert saved.key == fp.hash_object(programs.SETTINGS)
    edited = programs.SETTINGS | {"name": "books", "ids": [*range(2999), 0]}
    assert [(change.path, change.message) for change in fp.diff(saved, edited)] == [
        ("obj['name']", "'wiki' → 'books'"),
        ("obj['ids'][2999]", "changed"),
    ]


def test_a_released_store_opens(frozen_store, monkeypatch):
    result = programs.table(2)
    assert (result["rows"], result["array"].tolist()) == ([0, 1], list(range(0, 18_000, 2)))
    assert [change.message for change in programs.table.why(3)] == ["2 → 3"]
    assert cli("cache", "verify").stdout == "3 entries checked, 0 damaged\n"
    monkeypatch.setenv("FINGERPRINT_SECRET", "frozen")
    assert programs.signed() == "signed"
