"""Entries that share a key: stored, shared, listed, checked and pruned like any other."""

import pytest
from storing import KEY, put

from fingerprint.store import contents, upkeep
from fingerprint.store.entry import DamagedError
from fingerprint.store.stores import open_store


def test_variants_coexist_where_the_first_release_does_not_look(store):
    opened = open_store(None)
    one, _ = put(opened, "one", 1)
    two, _ = put(opened, "two", 2, [b"rows"])
    headers = opened.headers(opened.variants(KEY))
    assert {address: header["name"] for address, header in headers.items()} == {
        one: "one",
        two: "two",
    }
    assert [contents.load(opened.local, address)[1] for address in (one, two)] == [1, 2]
    assert not list(store.glob("fingerprint-v1/fn-*"))
    listed = list(opened.local.entries())
    assert [upkeep.damage(opened.local, entry.address) for entry in listed] == [None, None]
    assert all(opened.local.remove(entry.address) for entry in listed)
    opened.local.sweep()
    assert not [path for path in store.rglob("*") if path.is_file()]


def test_a_variant_under_the_name_of_another_is_damaged(store):
    opened = open_store(None)
    one, _ = put(opened, "one", 1)
    other = KEY.varied("other")
    (store / one.entry).rename(store / other.entry)
    with pytest.raises(DamagedError, match="another key"):
        contents.load(opened.local, other)


def test_borrowed_rows_are_not_copied_and_their_loss_is_a_plain_miss(store):
    opened = open_store(None)
    lender, rows = put(opened, "lender", 1, [b"rows"])
    borrower, _ = put(opened, "borrower", 2, rows)
    assert len(list(store.rglob("*.arrow"))) == 1
    assert contents.load(opened.local, borrower)[1] == 2
    opened.local.remove(lender)
    with pytest.raises(FileNotFoundError):
        contents.load(opened.local, borrower)
