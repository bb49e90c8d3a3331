import datetime
import decimal
import itertools

import datasets
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fingerprint as fp
from support import assert_differ, assert_same, cases

KINDS = [
    (pa.bool_(), [True, False]),
    (pa.int8(), [0, 1]),
    (pa.float64(), [0.0, -0.0]),
    (pa.date32(), [datetime.date.min, datetime.date.max]),
    (pa.decimal128(5, 2), [decimal.Decimal(0), decimal.Decimal(1)]),
    (pa.binary(2), [b"ab", b"ba"]),
    (pa.string(), ["", "a", "aa"]),
    (pa.large_binary(), [b"", b"a"]),
    (pa.string_view(), ["", "a" * 20]),
    (pa.list_(pa.int8()), [[], [None], [0], [0, 0]]),
    (pa.list_view(pa.int8()), [[], [0], [0, 0]]),
    (pa.list_(pa.string(), 2), [["", "a"], ["a", ""]]),
    (pa.struct({"a": pa.int8(), "b": pa.list_(pa.string())}), [{}, {"a": 0}, {"b": ["a"]}]),
    (pa.map_(pa.string(), pa.int8()), [[], [("a", 0)], [("a", 1)]]),
    (pa.run_end_encoded(pa.int32(), pa.string()), ["a", "b"]),
]


@pytest.mark.parametrize(("kind", "items"), KINDS, ids=[str(kind) for kind, _ in KINDS])
def test_values_count_and_layout_does_not(kind, items):
    items = [None, *items]
    rows = [list(row) for size in range(3) for row in itertools.product(items, repeat=size)]
    keys = [fp.hash_object(pa.array(row, kind)) for row in rows]
    assert len(set(keys)) == len(rows)
    for row, key in zip(rows, keys, strict=True):
        padded = pa.array([items[-1], *row, items[1]], kind)
        pieces = [padded.slice(n + 1, 1) for n in range(len(row))]
        assert fp.hash_object(padded.slice(1, len(row))) == key
        assert fp.hash_object(pa.chunked_array(pieces, kind)) == key


LONG = pa.table(
    {"t": [None if n % 7 == 0 else "x" * (n % 13) for n in range(300_000)], "n": range(300_000)}
)


@given(st.lists(st.integers(0, len(LONG)), max_size=5))
def test_any_chunking_of_a_long_table_has_one_key(cuts):
    edges = [0, *sorted(cuts), len(LONG)]
    pieces = [LONG.slice(a, b - a) for a, b in itertools.pairwise(edges)]
    assert fp.hash_object(pa.concat_tables(pieces)) == fp.hash_object(LONG)


def test_bytes_under_a_null_do_not_count():
    def masked(values):
        array = pa.array(values)
        buffers = [pa.array([True, False]).buffers()[1], *array.buffers()[1:]]
        return pa.Array.from_buffers(array.type, 2, buffers)

    for values in ([1, 2], ["a", "hidden"]):
        assert fp.hash_object(masked(values)) == fp.hash_object(pa.array([values[0], None]))


def test_dictionaries_count_by_values_and_categories():
    whole = pa.array(["a", "b", "a"]).dictionary_encode()
    parts = pa.chunked_array([pa.array(part).dictionary_encode() for part in (["a"], ["b", "a"])])
    reordered = pa.DictionaryArray.from_arrays(pa.array([1, 0, 1], pa.int32()), ["b", "a"])
    assert fp.hash_object(whole) == fp.hash_object(parts) != fp.hash_object(reordered)


def test_a_union_counts_by_branch():
    def union(code):
        return pa.UnionArray.from_sparse(
            pa.array([code], pa.int8()), [pa.array([1]), pa.array([1])]
        )

    assert fp.hash_object(union(0)) == fp.hash_object(union(0)) != fp.hash_object(union(1))


DATASET = """
import datasets
from PIL import Image
ds = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, 0]})
"""
SAME = {
    "fingerprint": "obj = ds\nobj._fingerprint = '<<a ~ b>>'",
    "selection": "obj = ds.select([2, 0])<<~ .flatten_indices()>>",
    "file": "ds.save_to_disk('saved', num_shards=2)\nobj = <<ds ~ datasets.load_from_disk('saved')>>",
}
DIFFER = {
    "row": "obj = ds.add_item({'text': '<<a ~ b>>', 'label': 0})",
    "order": "obj = ds.select([<<2, 0 ~ 0, 2>>])",
    "label names": "obj = ds.cast_column('label', datasets.ClassLabel(names=['no', '<<yes ~ maybe>>']))",
    "columns shown": "obj = ds.with_format(columns=['<<text ~ label>>'])",
    "transform": "obj = ds.with_transform(lambda rows: <<1 ~ 2>>)",
    "split": "obj = datasets.DatasetDict(<<train ~ test>>=ds)",
    "image file": "Image.new('L', (1, 1), <<0 ~ 9>>).save('a.png')\n"
    "obj = datasets.Dataset.from_dict({'i': ['a.png']}).cast_column('i', datasets.Image())",
}


@cases(SAME)
def test_same_dataset(program):
    assert_same(DATASET + program)


@cases(DIFFER)
def test_different_dataset(program):
    assert_differ(DATASET + program)


def test_a_mapped_file_that_is_overwritten_is_read_again(tmp_path):
    datasets.Dataset.from_dict({"text": ["aaaa"]}).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path)
    before = fp.hash_object(dataset)
    with open(dataset.cache_files[0]["filename"], "r+b") as file:
        file.seek(file.read().rindex(b"aaaa"))
        file.write(b"bbbb")
    assert dataset["text"] == ["bbbb"]
    assert fp.hash_object(dataset) != before
