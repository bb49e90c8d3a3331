"""Editing anything here changes keys that are pinned. Add new programs instead."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import re
import uuid

import numpy as np

import fingerprint as fp

SETTINGS = {"limit": 5, "name": "wiki", "pattern": re.compile("a+"), "ids": list(range(3000))}


def portable(folder):
    """Objects whose keys are the same on every Python."""
    (folder / "sub").mkdir()
    (folder / "a.txt").write_bytes(b"one\n")
    (folder / "sub/b.bin").write_bytes(bytes(range(256)) * 40_000)
    ring = [1]
    ring.append({"back": ring, "set": {("a", 1), frozenset("bc")}})
    return {
        "none": None,
        "scalars": [True, 1, -(2**70), 1.5, -0.0, 1j, "", "é\udce9", b"\0"],
        "long text": ["é" * 5000, b"x" * 5000],
        "containers": [(1,), {"b": 1, 2: []}, {(1, 2): 3}, set("abc"), frozenset()],
        "ids": list(range(20_000)),
        "records": [{"id": n, "text": f"t{n}", "tags": ["a", None]} for n in range(3000)],
        "ragged": [{n: [0.5] * (n % 3)} if n % 2 else (n, "a\0") for n in range(600)],
        "vocabulary": [{f"w{n}": n for n in range(1000)}, {2 * n: f"w{n}" for n in range(1000)}],
        "cycle": ring,
        "collections": [
            collections.OrderedDict(b=1, a=2),
            collections.defaultdict(list, a=[1]),
            collections.Counter("aab"),
            collections.deque("ab", 3),
            bytearray(b"a"),
            range(3),
            slice(1),
            ...,
        ],
        "quantities": [
            datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC),
            datetime.date(2020, 1, 2),
            datetime.timedelta(1, 2),
            decimal.Decimal("1.10"),
            fractions.Fraction(1, 3),
            uuid.UUID(int=1),
            pathlib.PurePosixPath("a/b"),
        ],
        "patterns": [re.compile(r"(?P<a>\w+)", re.I), re.compile(b"a")],
        "array": np.arange(1_000_000, dtype="<i8").reshape(1000, 1000).T,
        "odd arrays": [
            np.array([(1, "a")], [("n", "<i2"), ("t", "<U2")]),
            np.array(["a", None], object),
            np.ma.array([1.0, 2.0], mask=[0, 1]),
            np.float32(1),
        ],
        "file": fp.File(folder / "a.txt"),
        "folder": fp.File(folder),
        "glob": fp.File(folder / "**/*.bin"),
    }


class Side(enum.Enum):
    LEFT = "left"


@dataclasses.dataclass
class Options:
    limit: int = 5
    side: Side = Side.LEFT

    def cut(self, text):
        return text[: self.limit]


OPTIONS = Options()


@functools.cache
def fold(text):
    import unicodedata

    return unicodedata.normalize("NFC", text).lower()


def clean(rows, *, keep=frozenset("ab")):
    try:
        return [OPTIONS.cut(fold(row)) for row in rows if row not in keep]
    except TypeError:
        return SETTINGS["name"]


def code_keys():
    """Keys that are the same within one minor version of Python."""
    return {
        "function": fp.hash_object(clean),
        "instance": fp.hash_object(OPTIONS),
        "call": fp.cache_key(clean).key(["a"]),
    }


# With a version, these three have one key on every Python. They run only on a miss.


@fp.cached(version=1)
def table(rows):
    raise AssertionError("missed")


@fp.cached(version=1)
def signed():
    raise AssertionError("missed")


@fp.cached(version=1)
def dataset():
    raise AssertionError("missed")
