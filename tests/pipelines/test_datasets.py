import logging
import os
import shutil
import warnings
from pathlib import Path

import datasets
import pytest
from datasets import Dataset, DatasetDict

import fingerprint as fp
import fingerprint.datasets
from fingerprint.rules.data import arrow_values
from fingerprint.store import entry
from support import cli, spy

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def events(caplog):
    """Returns the hits and misses since it was last called."""
    caplog.set_level(logging.INFO, "fingerprint")

    def since():
        found = [r.getMessage().split()[0] for r in caplog.records if r.name == "fingerprint"]
        caplog.clear()
        return found

    return since


def numbers(count=8):
    return Dataset.from_dict({"n": range(count), "text": ["a"] * count})


def square(row):
    return {"square": row["n"] ** 2}


def total(rows):
    return {"total": [sum(rows["n"])] * len(rows["n"])}


async def square_later(row):
    return square(row)


async def is_even(row):
    return row["n"] % 2 == 0


@pytest.mark.parametrize(
    ("step", "arguments", "options"),
    [
        ("map", [square], {}),
        ("map", [], {"remove_columns": "text"}),
        ("map", [lambda row, n: {"i": n}, True], {"num_proc": 2}),
        ("map", [total], {"batched": True, "batch_size": 3, "drop_last_batch": True}),
        ("map", [lambda n, by: {"n": n * by}], {"input_columns": "n", "fn_kwargs": {"by": 2}}),
        ("map", [square_later], {}),
        ("filter", [lambda row: row["n"] > 2], {"num_proc": 2}),
        ("filter", [lambda row: False], {}),
        ("filter", [is_even], {}),
    ],
)
@pytest.mark.parametrize("prepare", [lambda d: d, lambda d: d.shuffle(0).with_format("numpy")])
def test_results_are_the_librarys_own(step, arguments, options, prepare, events):
    expected = getattr(prepare(numbers()), step)(*arguments, **options)
    for event in ("miss", "hit"):
        result = getattr(fp.datasets, step)(prepare(numbers()), *arguments, **options)
        assert (result.to_dict(), result.features, result.format) == (
            expected.to_dict(),
            expected.features,
            expected.format,
        )
        assert events() == [event]
        assert result.cache_files == expected.cache_files == []


def test_a_dataset_dict_is_cached_split_by_split(events):
    splits = DatasetDict(train=numbers(4), test=numbers(2))
    result = fp.datasets.map(splits, lambda row, split: {"split": split}, with_split=True)
    assert [result[name]["split"][0] for name in splits] == ["train", "test"]
    assert fp.datasets.filter(splits, lambda row: row["n"]).num_rows == {"train": 3, "test": 1}
    assert events() == ["miss"] * 3 + ["hit"]  # the second split's rows are in the first


@pytest.mark.parametrize(
    ("function", "first", "second", "event"),
    [
        (square, {}, {"num_proc": 2, "desc": "x", "batch_size": 5, "keep_in_memory": True}, "hit"),
        (square, {}, {"remove_columns": ["text"]}, "hit"),
        (square, {"new_fingerprint": "v1"}, {"new_fingerprint": "v2"}, "miss"),
        (square, {}, {"load_from_cache_file": False}, "miss"),
        (lambda row, rank: {"r": rank or 0}, {"with_rank": True}, {"num_proc": 2}, "miss"),
        (total, {"batched": True, "batch_size": 2}, {"num_proc": 2}, "hit"),
        (total, {"batched": True, "batch_size": 3}, {"num_proc": 2}, "miss"),
        (total, {"batched": True, "batch_size": 3, "ignore": ["num_proc"]}, {"num_proc": 2}, "hit"),
        (total, {"batched": True}, {"batch_size": 3}, "miss"),
        (lambda row, k: {"k": k}, {"fn_kwargs": {"k": 1}}, {"fn_kwargs": {"k": 2}}, "miss"),
    ],
)
def test_which_options_count(function, first, second, event, events):
    fp.datasets.map(numbers(), function, **first)
    assert len(fp.datasets.map(numbers(), function, **first | second)) == 8
    assert events() == ["miss", event]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="'nmu_proc'"):
        fp.datasets.map(numbers(), square, ignore=["nmu_proc"])
    with pytest.raises(TypeError, match="not list"):
        fp.datasets.map(numbers().to_list(), square)


def test_a_function_without_a_result_runs_every_time(tally):
    rows = numbers(2)
    for _ in range(2):
        assert fp.datasets.map(rows, lambda row: tally()).to_dict() == rows.to_dict()
    assert tally.count == 4


def test_remembered_rows_do_not_leak_into_another_inputs_key():
    def deduplicate(*inputs):
        seen = set()
        is_new = lambda row: row["n"] not in seen and not seen.add(row["n"])
        return [len(fp.datasets.filter(rows, is_new)) for rows in inputs]

    assert deduplicate(numbers(2), numbers(5)) == [2, 3]
    assert deduplicate(numbers(5)) == [5]


def deduplicator():
    seen = set()
    return lambda row: row["text"] not in seen and not seen.add(row["text"])


def test_rows_seen_in_one_split_reach_the_next_on_every_run(events):
    for event in ("miss", "hit"):
        result = fp.datasets.filter(DatasetDict(train=numbers(), test=numbers(3)), deduplicator())
        assert (result.num_rows, events()) == ({"train": 1, "test": 0}, [event] * 2)


def test_num_proc_counts_for_a_function_that_remembers_rows():
    counts = [len(fp.datasets.filter(numbers(), deduplicator(), num_proc=n)) for n in (2, None)]
    assert counts == [2, 1]


def test_a_generator_follows_the_content_of_its_file(here, events):
    def lines(path):
        yield from ({"text": line} for line in Path(path).read_text().split())

    def read(name):
        return fp.datasets.from_generator(lines, gen_kwargs={"path": fp.File(name)})["text"][:]

    Path("a").write_text("x y")
    shutil.copy("a", "b")
    assert read("a") == read("b") == ["x", "y"]
    Path("a").write_text("x z")
    assert (read("a"), events()) == (["x", "z"], ["miss", "hit", "miss"])


def test_a_warm_chain_reads_no_intermediate_rows(monkeypatch, events):
    def chain():
        rows = numbers()
        for n in range(5):
            rows = fp.datasets.map(
                rows, lambda row, n=n: {f"c{n}": n}, num_proc=2 if n % 2 else None
            )
        return rows

    key = fp.hash_object(chain())
    reads = spy(monkeypatch, arrow_values.Column, "write")
    monkeypatch.setattr(entry.Checksums, "read", None)
    warm = chain()
    assert (len(reads), events()) == (2, ["miss"] * 5 + ["hit"] * 5)
    assert key == fp.hash_object(warm) == fp.hash_object(Dataset.from_dict(warm.to_dict()))


def test_rows_are_written_once_and_the_commands_cover_them(store, here):
    numbers().save_to_disk("saved")
    rows = datasets.load_from_disk("saved")
    fp.datasets.map(rows, square)
    (file,) = store.glob("fingerprint-v1/**/*.arrow")
    assert len(list(Path("saved").glob("*.arrow"))) == 1
    with open(file, "r+b") as damaged:
        damaged.seek(-20, os.SEEK_END)
        damaged.write(b"\xff")
    assert cli("cache", "verify").returncode == 1
    with pytest.warns(fp.CacheWarning, match="its rows"):
        result = fp.datasets.map(rows, square)
    result.map(square)  # the library writes its own cache beside our file
    cli("cache", "prune", "--max-size", "0")
    assert not [*store.rglob("*.arrow"), *store.rglob("*.entry")]
    assert result["square"][-1] == 49


def test_a_cached_function_stores_its_own_copy_of_a_dataset(here, store, tally):
    numbers().save_to_disk("saved")

    @fp.cached(ignore=["./saved/*"])
    def load():
        tally()
        return {
            "splits": DatasetDict(
                a=datasets.load_from_disk("saved").select([3, 1]).with_format("numpy")
            )
        }

    load()
    shutil.rmtree("saved")
    rows = load()["splits"]["a"]
    assert (rows[:]["n"].tolist(), tally.count) == ([3, 1], 1)
    assert rows.cache_files[0]["filename"].startswith(str(store))


def test_the_work_goes_on_without_a_store(here, monkeypatch):
    Path("file").touch()
    with pytest.warns(fp.CacheWarning, match="cannot store"):
        rows = fp.datasets.map(numbers(), square, store="file/store")
    assert rows.map(square, num_proc=2)["square"][-1] == 49
    monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
    with warnings.catch_warnings(action="error"):
        assert fp.datasets.map(numbers(), square, store="file/store")["square"][-1] == 49


def test_patch_routes_map_and_filter_until_undone(events):
    original = Dataset.map

    def train():
        rows = DatasetDict(a=numbers()).map(square)["a"].filter(lambda row: row["square"] > 4)
        return rows.shuffle(0).flatten_indices().num_rows

    with fp.datasets.patch():
        assert (train(), train(), events()) == (5, 5, ["miss", "miss", "hit", "hit"])
    patch = fp.datasets.patch()
    train()
    patch.undo()
    train()
    assert (events(), Dataset.map) == (["hit", "hit"], original)
