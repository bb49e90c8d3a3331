"""A result lies in the store, and behaves as the library's own would."""

import contextlib
import pickle
import shutil

import datasets
import numpy as np
import pytest
from datasets import Dataset
from paying import labeller, service_fixture  # noqa: F401
from probes import WORDS, assert_alike, texts

import fingerprint as fp
import fingerprint.datasets
from fingerprint.datasets import passing

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def measure(row):
    return {"size": len(row["text"])}


@pytest.fixture(params=["direct", "patched"])
def step(request):
    def run(name, rows, function, **options):
        if request.param == "direct":
            return getattr(fp.datasets, name)(rows, function, **options)
        return getattr(rows, name)(function, **options)

    with fp.datasets.patch() if request.param == "patched" else contextlib.nullcontext():
        yield run


@pytest.fixture
def passes_columns(monkeypatch):
    monkeypatch.setattr(passing, "_SMALLEST", 1)


def on_disk(rows, folder):
    rows.save_to_disk(folder)
    return datasets.load_from_disk(folder)


def test_a_result_is_not_saved_over_its_source(step, here):
    raw = on_disk(texts(WORDS), "raw")
    for _ in range(2):
        once = step("map", raw, measure)
        twice = step("map", once, lambda row: {"size": -1})
        for result in (once, twice, step("filter", twice, lambda row: True), twice.select([2, 1])):
            with pytest.raises(PermissionError, match="can't overwrite itself"):
                result.save_to_disk("raw")
    assert raw["text"][:] == WORDS
    assert_alike(on_disk(twice, "elsewhere"), twice)


def test_a_result_that_has_left_its_source_may_be_saved_over_it(step, here):
    raw = on_disk(texts(WORDS), "raw")
    result = step("map", raw, measure, keep_in_memory=True)
    assert on_disk(result, "raw")["size"][:] == list(map(len, WORDS))


@pytest.mark.parametrize("name", ["map", "filter"])
def test_rows_that_would_be_in_memory_pickle_as_rows(name, step, store):
    function = measure if name == "map" else lambda row: row["text"] < "w5"
    results = [step(name, texts(WORDS), function) for _ in range(2)]
    pickles = list(map(pickle.dumps, results))
    shutil.rmtree(store)
    for result, data in zip(results, pickles, strict=True):
        assert result.cache_files == []
        assert_alike(pickle.loads(data), result)


def test_each_split_draws_anew(step):
    def splits(rows):
        dice = np.random.default_rng(0)
        return [rows.train_test_split(4, generator=dice)["test"]["text"][:] for _ in range(3)]

    for _ in range(2):
        assert splits(step("map", texts(WORDS), measure)) == splits(texts(WORDS))


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_result_with_its_inputs_columns_stays_whole(is_on_disk, passes_columns, here, store):
    rows = Dataset.from_dict({"text": WORDS, "n": range(12), "tail": WORDS})
    rows = on_disk(rows, "raw") if is_on_disk else rows

    def change(row):
        return {"n": -row["n"], "size": len(row["text"])}

    def again(row):
        return {"all": repr(dict(row))}

    @fp.cached
    def prepare():
        return fp.datasets.map(rows, change)

    expected = rows.map(change)
    for result in (fp.datasets.map(rows, change), fp.datasets.map(rows, change)):
        assert_alike(result, expected)
        assert_alike(pickle.loads(pickle.dumps(result)), expected)
    assert not any(b"w11" in file.read_bytes() for file in store.rglob("*.arrow"))
    assert fp.hash_object(result) == fp.hash_object(expected)
    assert_alike(on_disk(result, "saved"), expected)
    assert_alike(result.select(range(2, 5)), expected.select(range(2, 5)))
    both = datasets.concatenate_datasets([result, result.shuffle(seed=0)])
    assert_alike(both, datasets.concatenate_datasets([expected, expected.shuffle(seed=0)]))
    assert_alike(fp.datasets.map(result, again, num_proc=2), expected.map(again))
    assert_alike(result.map(again), expected.map(again))
    assert_alike(prepare(), expected)
    stored = pickle.dumps(prepare())
    expected = Dataset.from_dict(expected.to_dict())
    shutil.rmtree("raw", ignore_errors=True)
    assert_alike(pickle.loads(stored), expected)


def test_an_equal_input_may_be_a_selection(passes_columns, service):
    label, backwards = labeller(service), texts(WORDS[::-1])
    assert service.bill("map", texts(WORDS[:8]), label, writer_batch_size=4) == 8
    for count, new in ((12, 4), (8, 0), (8, 0)):
        rows = backwards.select(list(range(11, 11 - count, -1)))
        assert service.bill("map", rows, label, writer_batch_size=4) == new
