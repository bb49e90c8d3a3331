"""The pickler: dill's reducers serve types that have no rule, and shortcuts keep the bytes."""

import collections
import contextvars
import copyreg
import dataclasses
import datetime
import pickle

import dill
import pytest

import fingerprint as fp
from fingerprint.hashing.graph import build
from fingerprint.hashing.pickler import KeyPickler
from support import python


class Sealed:
    """The standard pickler cannot take this apart."""

    def __init__(self, value):
        self.value = value

    def __reduce_ex__(self, protocol):
        raise pickle.PicklingError("sealed")


def test_a_reducer_that_is_registered_with_dill_is_used(monkeypatch):
    with pytest.raises(fp.UnhashableError, match="sealed"):
        fp.hash_object(Sealed(1))

    def save(pickler, sealed):
        pickler.save_reduce(Sealed, (sealed.value,), obj=sealed)

    monkeypatch.setitem(dill.Pickler.dispatch, Sealed, save)  # as dill.register does
    assert fp.hash_object(Sealed({1, 2})) == fp.hash_object(Sealed({2, 1}))
    assert fp.hash_object([Sealed(1), Sealed(2)]) != fp.hash_object([Sealed(1), Sealed(3)])


def test_a_reducer_that_writes_opcodes_counts_by_them_and_by_its_parts(monkeypatch):
    def save(pickler, sealed):
        opcode, part = sealed.value
        pickler.save(part)
        pickler.write(opcode)

    monkeypatch.setitem(dill.Pickler.dispatch, Sealed, save)
    values = [(pickle.TUPLE1, "a"), (pickle.TUPLE1, "b"), (pickle.POP, "a")]
    apart = [build(Sealed(value)).root.digest for value in values]
    together = build([Sealed(value) for value in values]).root.values
    assert [node.digest for node in together] == apart
    assert len(set(apart)) == 3


def with_context(value):
    variable, context = contextvars.ContextVar("v"), contextvars.Context()
    context.run(variable.set, value)
    return context


@pytest.mark.parametrize(
    "make",
    [
        lambda value: super(Sealed, type("Sub", (Sealed,), {"n": value})),
        with_context,
    ],
    ids=["super", "context"],
)
def test_types_that_only_dill_can_take_apart(make):
    with pytest.raises((TypeError, pickle.PicklingError)):
        pickle.dumps(make(1))
    assert type(make(1)) in dill.Pickler.dispatch
    assert fp.hash_object(make(1)) == fp.hash_object(make(1)) != fp.hash_object(make(2))


def test_the_markers_of_dataclasses_keep_their_identity():
    markers = [dataclasses.MISSING, dataclasses.KW_ONLY]
    assert len(set(map(fp.hash_object, markers))) == 2


def test_dills_settings_move_no_key_and_hashing_changes_none_of_its_tables(monkeypatch):
    subject = [collections.ChainMap({1: lambda: 2}), super(Sealed, Sealed)]
    tables = dict(dill.Pickler.dispatch), dict(copyreg.dispatch_table)
    before = fp.hash_object(subject)
    for name, value in {"protocol": 2, "byref": True, "recurse": True}.items():
        monkeypatch.setitem(dill.settings, name, value)
    assert fp.hash_object(subject) == before
    assert (dill.Pickler.dispatch, copyreg.dispatch_table) == tables
    assert isinstance(KeyPickler(), dill.Pickler)


def test_a_column_of_dates_has_the_digests_of_its_dates():
    days = [datetime.date(2020, 1, 1 + n % 28) for n in range(300)]
    nodes = build([*days, None]).root.values[:-1]
    assert [node.digest for node in nodes] == [build(day).root.digest for day in days]
    assert fp.hash_object(days) != fp.hash_object([*days[:-1], datetime.date(2021, 1, 1)])


class Row:
    def __init__(self, **fields):
        vars(self).update(fields)


FIELDS = [1, "a" * 5000, [], ("a", None), ["a" * 5000], [[1]], list(range(9000)), {"a": 1}]


@pytest.mark.parametrize("field", FIELDS, ids=range(len(FIELDS)))
def test_many_instances_have_the_key_that_they_have_one_by_one(field):
    rows = [Row(b=n, a=field, tags=["x"] * (n % 3)) for n in range(300)]
    rows[5:9] = [None, Row(), Row(a=(1,), b=2.0), Row(pinned=fp.pin(["a"], "stand-in"))]
    for tail in ([], [Row(rows=rows)], [fp.pin(Row(b=1), "stand-in")]):
        rows += tail
        assert build(rows).key == build(rows, editor=lambda node, subject: None).key
    fp.unpin(rows[8].pinned)


def test_a_large_buffer_can_be_hashed_as_the_program_ends():
    code = "import atexit, fingerprint as fp; atexit.register(lambda: print(fp.hash_object(bytes(9 << 20))))"
    assert python("-c", code).stdout.strip() == fp.hash_object(bytes(9 << 20))
