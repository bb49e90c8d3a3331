"""Rows reach a step's function as the library would cut them out."""

import copy

import datasets
import pyarrow as pa
import pytest
from datasets import Dataset
from probes import assert_alike, texts

import fingerprint as fp
import fingerprint.datasets

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def mixed(numbers):
    return Dataset.from_dict(
        {
            "n": [n if n % 7 else None for n in numbers],
            "half": [n / 2 for n in numbers],
            "text": [f"é{n}" for n in numbers],
            "words": [["a"] * (n % 3) if n % 5 else None for n in numbers],
        }
    )


@pytest.mark.parametrize("order", [None, [3, 0, 3, 1], range(599, 0, -2)])
def test_each_row_has_its_own_values(order):
    rows = datasets.concatenate_datasets([mixed(range(300)), mixed(range(300, 600))])
    rows = rows.select(order) if order else rows

    def describe(row):
        return {"seen": repr([dict(copy.deepcopy(row)), dict(row)])}

    result = fp.datasets.map(rows, describe)
    assert_alike(result, rows.map(describe))
    assert type(result) is Dataset
    assert fp.datasets.map(rows, lambda row: None) is rows


def test_a_row_is_still_itself_after_a_map_inside_its_function():
    def nested(row):
        inner = texts("xy").map(lambda other: {"both": other["text"] + row["text"]})
        return {"both": inner["both"][:]}

    result = fp.datasets.map(texts("ab"), nested)
    assert result["both"][:] == [["xa", "ya"], ["xb", "yb"]]


def test_text_that_cannot_be_decoded_fails_only_the_row_that_reads_it():
    broken = pa.array([b"fine", b"\xff"]).view(pa.string())
    rows = Dataset(pa.table({"text": broken, "wanted": [True, False]}), fingerprint="given")

    def size(row):
        return {"size": len(row["text"]) if row["wanted"] else 0}

    assert fp.datasets.map(rows, size, remove_columns="text")["size"][:] == [4, 0]
    with pytest.raises(UnicodeDecodeError):
        fp.datasets.map(rows, lambda row: {"size": len(row["text"])})
