"""A step computes only the rows that it has not seen, and gives the library's result."""

import asyncio
import email.utils
import functools
import io
import logging
import os
import random
import shutil
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import Dataset
from probes import BATCHED, ROWWISE, WORDS, assert_alike, numbering, run, segment_entries, texts

import fingerprint as fp
import fingerprint.datasets
from fingerprint.rows import publisher
from support import cli

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

RUNS_ASYNC = hasattr(datasets.arrow_dataset, "async_get_indices_from_mask_function")


CHANGES = {  # and the rows to compute: unbatched or rowwise, in batches, with indices
    "append": ([*WORDS, "x", "y"], 2, 2, 2),
    "edit": ([*WORDS[:5], "edited", *WORDS[6:]], 1, 4, 1),
    "insertion": (["first", *WORDS], 1, 13, 13),
    "deletion": (WORDS[:9] + WORDS[10:], 0, 3, 2),
    "reversal": (WORDS[::-1], 0, 12, 11),
    "another copy": ([*WORDS, WORDS[0]], 1, 1, 1),
}


@pytest.mark.parametrize("step", ["map", "filter"])
@pytest.mark.parametrize(
    ("options", "column"), [({}, 1), (ROWWISE, 1), (BATCHED, 2), ({"with_indices": True}, 3)]
)
def test_only_the_units_that_changed_are_computed(step, options, column, probe):
    assert run(step, texts(WORDS), probe, **options) == 12
    for name, change in CHANGES.items():
        assert run(step, texts(change[0]), probe, **options) == change[column], name


@pytest.mark.parametrize("step", ["map", "filter"])
def test_selections_and_other_numbers_of_processes_compute_nothing(step, probe):
    rows = texts(WORDS)
    assert run(step, rows, probe, num_proc=2) == 12
    assert run(step, rows.shuffle(seed=0), probe) == 0
    assert run(step, rows.select([7, 2, 3]), probe) == 0
    assert run(step, texts(["x", *WORDS]), probe, num_proc=2) == 1


@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
@pytest.mark.parametrize(
    ("step", "options", "left"), [("map", {}, 3), ("filter", {}, 3), ("map", BATCHED, 4)]
)
def test_a_failed_step_resumes(step, options, left, error, probe):
    with probe.failing("w9", error), pytest.raises(error):
        run(step, texts(WORDS), probe, **options)
    assert run(step, texts(WORDS), probe, **options) == left


def test_a_failed_process_keeps_the_rows_that_it_finished(probe):
    with probe.failing("w9"), pytest.raises(ConnectionError):
        run("map", texts(WORDS), probe, num_proc=2)
    assert run("map", texts(WORDS), probe) == 3


def test_an_async_function_keeps_the_rows_that_finished_out_of_order(probe):
    async def label(row):
        if row["text"] == "w0":
            await asyncio.sleep(0.05)
        probe(row["text"])
        return {"label": row["text"].upper()}

    if not RUNS_ASYNC:  # the library's own error
        with pytest.raises((TypeError, AttributeError)):
            fp.datasets.map(texts(WORDS), label)
        return
    with probe.failing("w0"), pytest.raises(ConnectionError):
        fp.datasets.map(texts(WORDS), label)
    assert probe.count == 11
    assert fp.datasets.map(texts(WORDS), label)["label"][:] == [word.upper() for word in WORDS]
    assert probe.count == 12


def test_equal_rows_keep_their_own_answers():
    def sample(count):
        return fp.datasets.map(texts(["same"] * count), lambda row: {"n": os.urandom(8)})["n"][:]

    first, more = sample(2), sample(4)
    assert (more[:2], len(set(more))) == (first, 4)


def test_column_types_follow_todays_rows(probe):
    def describe(row):
        return {"x": {"a": 1, "b": 2.5, "c": None}[row["text"]]}

    def counted(row):
        probe(row["text"])
        return describe(row)

    for words in ("ab", "a", "ca", "c", "cba"):
        assert_alike(fp.datasets.map(texts(words), counted), texts(words).map(describe))
    assert probe.count == 3


def test_what_is_done_to_a_row_in_place_is_kept():
    def edit(row):
        row["tags"].append("seen")
        row["size"] = len(row.pop("text")) + row["weight"]
        return {"done": True}

    def rows(words):
        count = len(words)
        columns = {
            "tags": [["a"]] * count,
            "weight": np.ones(count, np.float32),
            "other": range(count),
        }
        return Dataset.from_dict({"text": words} | columns)

    fp.datasets.map(rows(WORDS), edit)
    assert_alike(fp.datasets.map(rows(WORDS[:5]), edit), rows(WORDS[:5]).map(edit))


def test_only_the_input_columns_count(probe):
    for other in (0, 1):
        rows = texts(WORDS).add_column("other", [other] * 12)
        result = fp.datasets.map(rows, lambda text: {"n": probe(text)}, input_columns="text")
        assert (result["other"][0], probe.count) == (other, 12)


def alternating():
    side = 0

    def alternate(row):
        nonlocal side
        side = 1 - side
        return {"side": side}

    return alternate


def drawing():
    generator = random.Random(0)
    return lambda row: {"n": generator.random()}


@pytest.mark.parametrize("make", [numbering, alternating, drawing])
def test_a_function_with_state_skips_no_row(make):
    for words, options in [("abcd", {}), ("badcxy", {}), ("abcd", {"num_proc": 2})]:
        ours, theirs = make(), make()
        for _ in range(2):  # the second step meets the state that the first has left
            result = fp.datasets.map(texts(words), ours, **options)
            assert_alike(result, texts(words).map(theirs, **options))


def test_a_seeded_script_gets_the_draws_of_an_uncached_one():
    def draw(step, words, seed):
        random.seed(seed)
        return step(texts(words), lambda row: {"n": row["text"] and random.random()})

    for words, seed in [("abc", 0), ("abc", 0), ("abc", 1), ("xabc", 0), ("abcd", 0)]:
        ours, after = draw(fp.datasets.map, words, seed), random.random()
        assert_alike(ours, draw(Dataset.map, words, seed))
        assert after == random.random()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_librarys_draw_costs_only_its_own_row(workers, probe):
    def send(row):
        probe(row["text"])
        time.sleep(0.002)
        drawn = email.utils.make_msgid(domain="here") if row["text"] == "w3" else ""
        return {"drawn": drawn.rpartition(".")[2]}

    with ThreadPoolExecutor(1) as pool:
        for seed, words in enumerate([WORDS, WORDS[1:]]):
            random.seed(seed)
            before = probe.count
            with warnings.catch_warnings(action="ignore" if workers else "error"):
                result = fp.datasets.map(texts(words), send, executor=pool if workers else None)
            assert max(result["drawn"][:]) == f"{random.Random(seed).getrandbits(64)}@here>"
    assert probe.count - before == 1


def test_a_counter_of_calls_does_not_stop_reuse():
    calls = []

    def label(row):
        calls.append(row["text"])
        return {"label": 1}

    fp.datasets.map(texts("ab"), label)
    fp.datasets.map(texts("abc"), label)
    assert calls == ["a", "b", "c"]


@pytest.mark.parametrize("format", [None, "numpy", "pandas", "arrow"])
def test_rowwise_batches_are_put_together_in_any_format(format, probe):
    def double(batch):
        for _ in range(len(batch["n"])):
            probe("")
        if format == "arrow":
            return batch.append_column("again", batch["n"])
        batch["again"] = batch["n"]
        return batch if format else {"grid": np.ones((len(batch["n"]), 2), np.float32)}

    for numbers, computed in [(range(6), 6), ([9, 5, 8, 0, 1], 2)]:
        rows = Dataset.from_dict({"n": numbers}).with_format(format)
        expected, before = rows.map(double, **BATCHED), probe.count
        assert_alike(fp.datasets.map(rows, double, **ROWWISE), expected)
        assert probe.count - before == computed


def test_a_false_promise_of_rowwise_is_named():
    def letters(batch):
        return {"text": list("".join(batch["text"]))}

    with pytest.warns(fp.CacheWarning, match="one row for each row.*remove rowwise=True"):
        result = fp.datasets.map(texts(WORDS), letters, **ROWWISE)
    assert_alike(result, texts(WORDS).map(letters, **BATCHED))


def test_the_log_and_the_bar_say_how_many_rows_were_reused(probe, caplog, capsys):
    caplog.set_level(logging.INFO, "fingerprint")
    for words in (WORDS, [*WORDS, "x"], WORDS[:3]):
        run("map", texts(words), probe)
    lines = [(line.split()[0], line.partition("(")[2]) for line in caplog.messages]
    assert lines == [
        ("miss", ""),
        ("miss", "reused 12 of 13 rows)"),
        ("hit", "reused 3 of 3 rows)"),
    ]
    assert "Map (reused 12 of 13 rows)" in capsys.readouterr().err


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def corpus(count):
    """A fifth of its lines are the same."""
    return [f"{n} {random.Random(n).randbytes(500).hex()}" if n % 5 else "-" for n in range(count)]


def test_a_growing_corpus_is_stored_once(probe, store):
    lines, sizes = corpus(1000), []
    size = lambda batch: {"size": [len(text) for text in batch["text"]]}
    for day in range(4):
        rows = texts(lines)
        result = fp.datasets.map(rows, size, batched=True, batch_size=100)
        assert_alike(result, rows.map(size, batched=True))
        sizes.append(size_of(store))
        lines.insert(400 * day, f"day {day}")
        lines += [f"{day} {n}" for n in range(10)]
    assert sizes[0] < 1.1 * rows.data.nbytes
    assert sizes[-1] < 1.2 * sizes[0]
    assert result.map(size, batched=True, num_proc=2)["text"][:] == rows["text"][:]


def test_a_result_whose_rows_were_pruned_is_put_together_again(probe, store):
    lines = corpus(200)
    run("map", texts(lines), probe)
    (first,) = [folder.with_suffix(".entry") for folder in store.rglob("*.data")]
    assert run("map", texts([*lines, "x"]), probe) == 1
    first.unlink()
    shutil.rmtree(first.with_suffix(".data"))
    assert run("map", texts([*lines, "x"]), probe) == 0


def test_a_filter_stores_which_rows_passed(store, here):
    texts(corpus(5000)).save_to_disk("saved")
    rows = datasets.load_from_disk("saved")
    kept = fp.datasets.filter(rows, lambda row: row["text"] != "-")
    expected = rows.filter(lambda row: row["text"] != "-")
    assert_alike(kept, expected)
    assert size_of(store) < 5 * os.path.getsize(expected.cache_files[-1]["filename"])


def test_a_filter_serves_an_equal_dataset_that_is_laid_out_otherwise(probe):
    selected = texts(WORDS).select([7, 1, 1, 3, 0])
    for rows in (
        selected,
        selected.flatten_indices(),
        texts(WORDS[::-1]).select([4, 10, 10, 8, 11]),
    ):
        run("filter", rows, probe)
    assert probe.count == 5


def test_a_damaged_segment_is_computed_again_and_the_commands_cover_it(probe, store):
    run("map", texts(WORDS), probe)
    (file,) = segment_entries(store)
    file.write_bytes(file.read_bytes().replace(b"W5", b"W6"))
    assert cli("cache", "verify").returncode == 1
    with pytest.warns(fp.CacheWarning, match="does not match its checksum"):
        assert run("map", texts(WORDS[1:]), probe) == 11
    cli("cache", "prune", "--max-size", "0")
    assert not list(store.rglob("*.arrow"))


def test_a_segment_with_another_signature_is_not_used(probe, monkeypatch):
    for secret, words, computed in [("a", "abc", 3), ("a", "bc", 0), ("b", "ab", 2)]:
        monkeypatch.setenv("FINGERPRINT_SECRET", secret)
        assert run("map", texts(words), probe) == computed


def test_a_refresh_computes_all_rows_and_replaces_their_segments(store, monkeypatch):
    def sample(words, **options):
        return fp.datasets.map(
            texts(words), lambda row: {"n": row["text"] and os.urandom(8)}, **options
        )["n"][:]

    with monkeypatch.context() as patched:
        patched.setattr(publisher, "SECONDS", 0)
        old = sample("abc")
    new = sample("abc", load_from_cache_file=False)
    assert not set(old) & set(new)
    assert sample("cb") == new[:0:-1]
    assert len(segment_entries(store)) == 1


def test_rowwise_keeps_no_result_that_the_library_refuses():
    for words in ("abcd", "dcba"):
        with pytest.raises(TypeError, match="tuple"), warnings.catch_warnings(action="ignore"):
            fp.datasets.map(texts(words), lambda batch: {"e": tuple(batch["text"])}, **ROWWISE)


def test_rowwise_follows_a_null_that_changes_its_batchs_type():
    def successor(batch):
        return {"next": batch["n"] + 1}

    for numbers in ([1, 2], [1, 2, None]):
        rows = Dataset.from_dict({"n": numbers}).with_format("numpy")
        assert_alike(fp.datasets.map(rows, successor, **ROWWISE), rows.map(successor, **BATCHED))


def test_a_null_outside_the_input_columns_costs_rowwise_nothing(probe):
    def successors(numbers):
        return {"next": [probe("") or n + 1 for n in numbers]}

    for numbers in ([1, 2], [0, 1, 2]):
        rows = Dataset.from_dict({"n": numbers, "note": [None] * len(numbers)}).with_format("numpy")
        result = fp.datasets.map(rows, successors, input_columns="n", **ROWWISE)
    assert (list(result["next"][:]), probe.count) == ([1, 2, 3], 3)


@pytest.mark.parametrize("answer", ["text", 1])
@pytest.mark.parametrize("format", ["pandas", "polars", "arrow"])
def test_rowwise_joins_rows_whose_batches_had_other_types(format, answer):
    make_table = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[format]

    def find(batch):
        found = [answer if str(text) == "yes" else None for text in batch["text"]]
        return make_table({"found": found})

    for words in (["yes"] * 4 + ["no"] * 4, ["no", "yes"] * 4):
        rows = texts(words).with_format(format)
        assert_alike(fp.datasets.map(rows, find, **ROWWISE), rows.map(find, **BATCHED))


def test_processes_keep_the_rows_before_an_error_in_the_library(probe):
    def label(row):
        probe(row["text"])
        time.sleep(0.5 * (row["text"] == "w9"))  # until the other process has ended
        return "no dict" if row["text"] == "w9" else {"label": 1}

    with pytest.raises(TypeError) as ours:
        fp.datasets.map(texts(WORDS), label, num_proc=2)
    assert probe.count == 10
    fp.datasets.map(texts(WORDS[:9]), label)
    assert probe.count == 10
    with pytest.raises(TypeError) as theirs:
        texts(WORDS).map(label, num_proc=2)
    assert str(ours.value) == str(theirs.value)


def test_processes_keep_the_rows_of_an_async_function_that_failed(probe):
    async def label(row):
        if row["text"] == "w6":
            await asyncio.sleep(0.05)
        probe(row["text"])
        return {"label": row["text"].upper()}

    expected = ConnectionError if RUNS_ASYNC else (TypeError, AttributeError)
    with probe.failing("w6"), pytest.raises(expected):
        fp.datasets.map(texts(WORDS), label, num_proc=2)
    if RUNS_ASYNC:
        assert probe.count == 11
        fp.datasets.map(texts(WORDS), label, num_proc=2)
        assert probe.count == 12


def test_rowwise_falls_back_on_batches_that_pandas_cannot_join():
    features = datasets.Features(grid=datasets.Array2D((1, 2), "int32"))

    def add(frame):
        return frame.assign(n=1)

    with warnings.catch_warnings(action="ignore", category=fp.CacheWarning):
        for count in (2, 3):
            rows = Dataset.from_dict({"grid": [[[n, 1]] for n in range(count)]}, features)
            rows = rows.with_format("pandas")
            assert_alike(fp.datasets.map(rows, add, **ROWWISE), rows.map(add, **BATCHED))


def test_a_reused_image_keeps_its_tags():
    from PIL import Image

    def scan(row):
        data = io.BytesIO()
        Image.new("L", (2, 2)).save(data, "TIFF", dpi=(300, 300))
        return {"image": Image.open(data)}

    fp.datasets.map(texts("a"), scan)
    assert fp.datasets.map(texts("ab"), scan).data.table.equals(texts("ab").map(scan).data.table)


def test_a_captured_dataset_counts_by_its_features_if_no_row_of_it_is_read(probe):
    def named(labels, names):
        features = datasets.Features(label=datasets.ClassLabel(names=names))
        rows = Dataset.from_dict({"label": labels}, features)

        def name(row):
            probe("")
            return {"name": rows.features["label"].int2str(row["n"])}

        def first(row):
            return {"name": rows.features["label"].int2str(rows[0]["label"])}

        numbers = Dataset.from_dict({"n": labels})
        assert_alike(fp.datasets.map(numbers, first), numbers.map(first))
        return fp.datasets.map(numbers, name)["name"][:]

    assert named([0, 1], ["a", "b", "c"]) == ["a", "b"]
    assert named([2, 0, 1], ["a", "b", "c"]) == ["c", "a", "b"]
    assert probe.count == 3
    assert named([0, 1], ["x", "y"]) == ["x", "y"]


def pseudonyms_in_a_cache():
    @functools.cache
    def pseudonym(user):
        return uuid.uuid4().hex

    return lambda row: {"id": pseudonym(row["text"])}


def pseudonyms_in_a_memo():
    known = {}

    def invent(user):
        return user + os.urandom(8).hex()

    def rename(row):
        user = row["text"]
        if user not in known:
            known[user] = invent(user)
        return {"id": known[user]}

    return rename


def pseudonyms_from_random():
    @functools.cache
    def pseudonym(user):
        return random.random()

    return lambda row: {"id": pseudonym(row["text"])}


def one_id_on_first_use():
    run_id = None

    def stamp(row):
        nonlocal run_id
        if run_id is None:
            run_id = uuid.uuid4().hex
        return {"id": run_id}

    return stamp


@pytest.mark.parametrize(
    "make",
    [pseudonyms_in_a_cache, pseudonyms_in_a_memo, pseudonyms_from_random, one_id_on_first_use],
)
def test_a_value_that_is_drawn_once_is_the_same_in_every_row(make):
    for users in ("aba", "abaa", "aabaa"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(global generator|keeps a random value)")
            result = fp.datasets.map(texts(users), make())
        assert len({row["id"] for row in result if row["text"] == "a"}) == 1


def test_a_fresh_id_beside_a_memo_does_not_stop_reuse(probe):
    def make():
        stems = {}

        def label(row):
            probe("")
            word = row["text"]
            if word not in stems:
                stems[word] = word.rstrip("s")
            return {"stem": stems[word], "id": uuid.uuid4().hex}

        return label

    for words in ("ab", "abc"):
        fp.datasets.map(texts(words), make())
    assert probe.count == 3


def test_a_retry_with_jitter_costs_only_its_own_row(probe):
    def ask(row):
        probe(row["text"])
        time.sleep(0.002)
        return {"waited": random.uniform(0, 1) if row["text"] == "w3" else 0.0}

    for seed, words in enumerate([WORDS, WORDS[1:]]):
        random.seed(seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*global generator")
            result = fp.datasets.map(texts(words), ask)
        assert max(result["waited"][:]) == random.Random(seed).uniform(0, 1)
    assert probe.count == 13
