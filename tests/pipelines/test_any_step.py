"""Whatever has happened to a dataset and whatever the options, a step gives the library's result."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pyarrow as pa
import pytest
from datasets import Dataset
from probes import Probe, assert_alike

import fingerprint as fp
import fingerprint.datasets
from fingerprint.datasets import borrowing, digests, passing
from fingerprint.rows import publisher

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

SCHEMA = pa.schema(
    {"text": pa.string(), "n": pa.int32(), "ids": pa.list_(pa.int64()), "w": pa.float32()}
)

# What becomes of one row's text. The types of most depend on the rows around them.
ANSWERS = [
    lambda text: {"label": text.upper()},
    lambda text: {"x": 2.5 if "7" in text else len(text)},
    lambda text: {"note": text if "1" in text else None},
    lambda text: {"text": len(text), "input_ids": [ord(letter) for letter in text[1:]]},
    lambda text: {"n": len(text) / 2, "meta": {"size": len(text), "tags": list(text[2:])}},
    lambda text: {"vector": np.full(2, len(text), np.float32)},
]


def random_row(rng):
    return {
        "text": f"t{rng.randrange(rng.choice([4, 200]))}",
        "n": rng.choice([None, 0, 1, 2, 3]),
        "ids": [rng.randrange(3) for _ in range(rng.randrange(3))],
        "w": rng.choice([0.5, 0.1]),
    }


def changed(rows, rng):
    rows, place = list(rows), rng.randrange(len(rows))
    change = rng.choice(["edit", "insert", "delete", "shuffle", "nothing", *["append"] * 4])
    if change == "append":
        rows += [random_row(rng) for _ in range(rng.randint(1, 4))]
    elif change == "edit":
        column = rng.choice(SCHEMA.names)
        rows[place] = rows[place] | {column: random_row(rng)[column]}
    elif change == "insert":
        rows.insert(place, random_row(rng))
    elif change == "delete" and len(rows) > 1:
        del rows[place]
    elif change == "shuffle":
        rng.shuffle(rows)
    return rows


def laid_out(rows, rng, folder):
    """A dataset of these rows: in memory or on disk, and perhaps through a selection."""
    order = list(range(len(rows)))
    selected = rng.random() < 0.3
    if selected:
        rng.shuffle(order)
    dataset = Dataset(pa.Table.from_pylist([rows[n] for n in order], SCHEMA))
    if rng.random() < 0.2:
        dataset.save_to_disk(folder)
        dataset = datasets.load_from_disk(folder)
    return dataset.select(np.argsort(order), keep_in_memory=True) if selected else dataset


def random_options(step, rng):
    options = {"batched": rng.random() < 0.6, "batch_size": rng.choice([1, 3, 4, None])}
    options |= {"with_indices": rng.random() < 0.2, "with_rank": rng.random() < 0.1}
    options["input_columns"] = rng.choice([None, None, None, "text"])
    if step == "map":
        options["drop_last_batch"] = rng.random() < 0.2
        options["remove_columns"] = rng.choice([None, None, "ids", SCHEMA.names])
    return options


def random_function(step, options, rowwise, rng, probe):
    answer = rng.choice(ANSWERS)
    style = rng.choice(["return", "in place", "return" if rowwise else "whole batch"])
    batched, columns, indexed = (
        options["batched"],
        options["input_columns"],
        options["with_indices"],
    )

    def function(given, *position):
        found = given if columns else given["text"]
        words = [str(text) for text in (found if batched else [found])]
        for text in words:
            probe(text)
        if indexed:
            places = position[0] if batched else [position[0]]
            words = [f"{text}{place}" for text, place in zip(words, places, strict=True)]
        has_rank = len(position) > (1 if indexed else 0)
        if has_rank:
            words = [f"{text}{position[-1]}" for text in words]
        if style == "whole batch":
            words = [text + words[0] for text in words]
        if step == "filter":
            mask = [sum(text.encode()) % 3 for text in words]
            return mask if batched else mask[0]
        answers = [answer(text) for text in words]
        result = (
            {name: [a[name] for a in answers] for name in answers[0]} if batched else answers[0]
        )
        if style != "in place" or columns:
            return result
        given.update(result | {"w": given["w"]})
        return given

    return function


def outcome(step):
    try:
        return step()
    except (pa.ArrowException, TypeError, ValueError, KeyError) as error:
        return type(error)  # the library cannot give these rows one type


@pytest.mark.parametrize("seed", range(12))
def test_a_step_always_gives_the_librarys_result(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(borrowing, "_SMALLEST_RUN", 1)
    monkeypatch.setattr(passing, "_SMALLEST", rng.choice([1, 1, 1 << 20]))
    monkeypatch.setattr(publisher, "SECONDS", rng.choice([0.002, 5]))
    probe = Probe(tmp_path / "probe")
    step = rng.choice(["map", "map", "filter"])
    fixed, rowwise = random_options(step, rng), rng.random() < 0.4
    function = random_function(step, fixed, rowwise, rng, probe)
    format = rng.choice([None, None, None, "numpy"])
    rows = [random_row(rng) for _ in range(rng.randint(1, 10))]
    written = rng.choice([1000, 2, 3])
    with ThreadPoolExecutor(2) as pool:
        for day in range(5):
            dataset = laid_out(rows, rng, tmp_path / str(day)).with_format(format)
            # A result grows only while this stays the same, and is less than its rows.
            written = rng.choice([1000, 2, 3]) if rng.random() < 0.2 else written
            options = fixed | {"writer_batch_size": written}
            options |= {"num_proc": 2 if rng.random() < 0.1 else None}
            options |= {"keep_in_memory": rng.random() < 0.2}
            own = {"rowwise": rowwise, "executor": rng.choice([None, None, pool])}

            def ours(dataset=dataset, options=options | own):
                return getattr(fp.datasets, step)(dataset, function, **options)

            def theirs(dataset=dataset, options=options | {"load_from_cache_file": False}):
                return getattr(dataset, step)(function, **options)

            if rng.random() < 0.3:
                with probe.failing(rng.choice(rows)["text"]), contextlib.suppress(ConnectionError):
                    outcome(ours)
            result, expected = outcome(ours), outcome(theirs)
            if isinstance(expected, Dataset):
                assert_alike(result, expected)
            else:
                assert result is expected
            rows = changed(rows, rng)


VALUES = {
    "text": (pa.string(), ["", "a", "ab", None]),
    "numbers": (pa.float64(), [0.0, -0.0, 1.0, None]),
    "truth": (pa.bool_(), [True, False, None]),
    "lists": (pa.list_(pa.string()), [[], None, [None], [""], ["a", "b"], ["ab"], ["ab", ""]]),
    "nested": (pa.large_list(pa.list_(pa.int8())), [[[1], [2]], [[1, 2]], [[]], [None], [], [[0]]]),
    "fixed": (pa.list_(pa.int8(), 2), [[0, 0], [0, None], [None, 0], None]),
    "struct": (pa.struct({"a": pa.int8()}), [{"a": 0}, {"a": None}, None]),
}


@pytest.mark.parametrize(("kind", "values"), VALUES.values(), ids=VALUES)
def test_a_rows_digest_follows_its_value_and_nothing_else(kind, values):
    array = pa.array(values, kind)
    together = digests.of_rows(pa.table({"v": array})).tolist()
    assert len(set(together)) == len(values)
    for n, value in enumerate(values):
        for alone in (array.slice(n, 1), pa.array([value], kind)):
            assert digests.of_rows(pa.table({"v": alone})).tolist() == [together[n]]
