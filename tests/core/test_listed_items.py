"""Rows of SQLite and entries of a folder as items, and the advice for one that is unreadable."""

import sqlite3

import pytest
from reruns import compare

import fingerprint as fp


def test_a_row_counts_by_its_names_and_values():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    queries = ["select 1 as a", "select  1 as a", "select 2 as a", "select 1 as b"]
    keys = [fp.hash_object(db.execute(query).fetchone()) for query in queries]
    db.close()
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("read", ["Path(e).read_text()", "e.stat().st_size"])
def test_an_entry_counts_as_its_file(read):
    program = f"""
with os.scandir("texts") as entries:
    result = fp.map(lambda e: (e.name, {read}), sorted(entries, key=os.fspath))
## texts/a.txt
same
## texts/b.txt
<<old ~ longer>>
"""
    first, _, edited = compare(program)
    assert first.result != edited.result and not first.warnings


def test_no_pin_is_offered_for_an_item():
    with pytest.raises(fp.UnhashableError, match="Turn the items") as caught:
        fp.map(str, [{"rows": (n for n in range(3))}])
    assert "pin" not in caught.value.fix
