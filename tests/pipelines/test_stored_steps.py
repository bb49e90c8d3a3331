"""What steps leave behind: released segments, a shared store, and digests of mapped files."""

import os
import shutil
import sys

import datasets
import pytest
from datasets import Dataset, DatasetInfo, Features, Value
from probes import Probe, assert_alike, segment_entries, texts

import fingerprint as fp
import fingerprint.datasets
from fingerprint.rules import index
from fingerprint.rules.data import arrow_values
from frozen import steps, steps_with_inputs
from support import FROZEN

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def released(store):
    shutil.copytree(FROZEN / "store-steps", store, dirs_exist_ok=True)


def test_released_segments_serve_other_datasets(released):
    labelled = steps.label([5, 0, 3])
    assert (labelled["size"][:], labelled.column_names) == ([4005, 4000, 4003], ["text", "size"])
    assert steps.spell([2, 3])["long"][:] == ["2" * 1000, "3" * 1000]
    assert steps.odd([3, 2, 1])["n"][:] == [3, 1]


@pytest.mark.parametrize(("edited", "stale"), [("a", "a"), ("c", "c"), ("suffix", "bc")])
def test_released_segments_follow_their_inputs(edited, stale, store, here):
    shutil.copytree(FROZEN / "store-steps-inputs", store, dirs_exist_ok=True)
    steps_with_inputs.write_files()
    (here / edited).write_text("edited")
    result = steps_with_inputs.read("cba", lambda row: {"content": "computed"})
    stored = {"c": "CSUFFIX", "b": "BSUFFIX", "a": "A"}
    assert result["content"][:] == [
        "computed" if name in stale else stored[name] for name in stored
    ]


def test_released_whole_results_open(released, store):
    # A map's key holds the library's options, and its older versions have fewer.
    if int(datasets.__version__.partition(".")[0]) >= 5:
        for entry in segment_entries(store):
            entry.unlink()
    assert steps.odd(range(4))["n"][:] == [1, 3]
    assert steps.label(range(6))["size"][:] == [4000 + n for n in range(6)]


def test_a_shard_that_writes_nothing_keeps_its_rows():
    rows = Dataset.from_dict({"n": range(7)})
    options = {"batched": True, "batch_size": 4, "drop_last_batch": True}
    for num_proc, count in [(2, 7), (2, 7), (None, 4)]:
        result = fp.datasets.map(rows, lambda b: {"n": b["n"][::-1]}, num_proc=num_proc, **options)
        assert result["n"][:] == [3, 2, 1, 0, 4, 5, 6][:count]


def test_an_unbatched_filter_follows_the_batches_of_its_transform():
    def pad(batch):
        return {"text": [text.ljust(max(map(len, batch["text"]))) for text in batch["text"]]}

    def is_short(row):
        return len(row["text"]) <= 2

    for words, size, count in [(["a", "dddd"], 1, 1), (["a", "dddd"], 2, 0), (["a", "bb"], 2, 2)]:
        rows = texts(words).with_transform(pad)
        assert len(fp.datasets.filter(rows, is_short, batch_size=size)) == count


def test_a_selection_of_string_views_has_the_key_of_its_rows():
    def views(words):
        return Dataset.from_dict({"text": words}, features=Features({"text": Value("string_view")}))

    try:
        selected = views(["a", None, "c" * 40]).select([2, 1, 0])
    except ValueError:  # an older library has no such type
        assert int(datasets.__version__.partition(".")[0]) < 5
        return
    assert fp.hash_object(selected) == fp.hash_object(views(["c" * 40, None, "a"]))
    assert fp.datasets.filter(selected, lambda row: row["text"])["text"][:] == ["c" * 40, "a"]


def test_a_description_counts_only_for_code_that_reads_it():
    def keys(function):
        named = (Dataset.from_dict({"n": [1]}, info=DatasetInfo(config_name=n)) for n in "ab")
        return {fp.cache_key(function).key(rows) for rows in named}

    assert len(keys(lambda rows: rows.config_name)) == 2
    assert len(keys(lambda rows: rows.num_rows)) == 1


def test_another_machine_gets_segments_and_uploads_only_new_rows(s3, bucket, tmp_path, monkeypatch):
    probe, sizes = Probe(tmp_path / "probe"), []
    lines = [os.urandom(500).hex() for _ in range(200)]
    for machine in ("a", "b"):
        monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / machine))
        lines.append(machine)
        result = fp.datasets.map(texts(lines), lambda row: {"n": probe("") or 1}, store=bucket)
        assert_alike(result, texts(lines).map(lambda row: {"n": 1}))
        sizes.append(s3.du(bucket))
    assert probe.count == 202
    assert sizes[1] < 1.1 * sizes[0]


def saved(folder, letter):
    texts([f"{n}{letter * 1000}" for n in range(1100)]).save_to_disk(folder)
    return datasets.load_from_disk(folder)


def first_letter(rows):
    """By way of a new process, for all that the index knows."""
    index._index._shards.clear()
    return fp.cached(lambda rows: rows[0]["text"][-1])(rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("pick", [lambda rows: rows, lambda rows: rows.shuffle(seed=0)])
def test_a_mapped_dataset_is_read_by_the_first_process_only(pick, here, monkeypatch):
    first_letter(pick(saved("rows", "a")))
    monkeypatch.setattr(arrow_values.Column, "write", None)
    assert first_letter(pick(datasets.load_from_disk("rows"))) == "a"


def test_a_mapping_that_outlives_its_file_is_not_taken_for_the_new_one(here):
    old, _ = saved("rows", "a"), saved("other", "b")
    os.rename("rows", "gone")
    os.rename("other", "rows")
    assert [first_letter(rows) for rows in (old, datasets.load_from_disk("rows"), old)] == [*"aba"]
