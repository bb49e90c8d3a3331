"""After an append, the library passes only over the rest, and the result is as if over all."""

import pytest
from paying import by_library, service_fixture  # noqa: F401
from probes import BATCHED, ROWWISE, WORDS, assert_alike, texts

import fingerprint as fp
from fingerprint.datasets import borrowing, passing, transforming

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

BY_ROW = {"writer_batch_size": 4}
INDICES = {"with_indices": True}
PIECES = BATCHED | {"remove_columns": "text"}


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """The number of rows in each of the library's passes."""
    found, original = [], transforming.run_library

    def run_library(step, rows, *args):
        found.append(len(rows))
        return original(step, rows, *args)

    monkeypatch.setattr(transforming, "run_library", run_library)
    monkeypatch.setattr(passing, "_SMALLEST", 1)
    monkeypatch.setattr(borrowing, "_SMALLEST_RUN", 1)
    return found


def in_place(batch):
    batch["text"] = [text for text in batch["text"] if text[-1] not in "157"]
    return batch


CASES = {
    "rows": ("map", lambda row: {"size": len(row["text"])}, BY_ROW),
    "floats first": ("map", lambda row: {"x": 0.5 if row["text"] == "w0" else 1}, BY_ROW),
    "integers first": ("map", lambda row: {"x": 1.0 if row["text"] > "w7" else 1}, BY_ROW),
    "nulls last": ("map", lambda row: {"x": None if row["text"] > "w3" else [1]}, BY_ROW),
    "another type": ("map", lambda row: {"text": len(row["text"])}, BY_ROW),
    "changes late": ("map", lambda row: {"text": row["text"].replace("9", "!")}, BY_ROW),
    "indices": ("map", lambda row, n: {"n": n}, BY_ROW | INDICES),
    "batch indices": ("map", lambda batch, n: {"n": n}, BATCHED | INDICES),
    "rowwise": ("map", lambda batch: {"size": list(map(len, batch["text"]))}, ROWWISE),
    "more rows": ("map", lambda batch: {"letter": list("".join(batch["text"]))}, PIECES),
    "fewer rows": ("map", lambda batch: {"all": ["".join(batch["text"])]}, PIECES),
    "none late": ("map", lambda batch: {"t": [t for t in batch["text"] if t == "w2"]}, PIECES),
    "in place": ("map", in_place, BATCHED),
    "filter": ("filter", lambda row: row["text"][-1] in "1459", BY_ROW),
    "filter of none late": ("filter", lambda row: row["text"] == "w2", BY_ROW),
    "filter by index": ("filter", lambda batch, n: [m % 3 for m in n], BATCHED | INDICES),
}


@pytest.mark.parametrize(("step", "function", "options"), CASES.values(), ids=CASES)
def test_an_append_runs_only_the_rest(step, function, options, passes):
    for count in (6, 9, 12):
        rows = texts(WORDS[:count])
        result = getattr(fp.datasets, step)(rows, function, **options)
        assert_alike(result, by_library(step, rows, function, **options))
    assert passes == [6, 5, 4]


def test_types_that_only_later_rows_settle_are_the_librarys():
    def late(batch):
        return {"t": [text for text in batch["text"] if text > "w4"]}

    for count in (6, 9):
        rows = texts(WORDS[:count])
        assert_alike(fp.datasets.map(rows, late, **PIECES), rows.map(late, **PIECES))


@pytest.mark.needs("datasets>=3.6")  # 2.21 fails at a None that is not the first result
@pytest.mark.parametrize("options", [BY_ROW, BATCHED])
def test_the_rest_may_begin_with_a_row_that_gives_nothing(options):
    def drop(given):
        return None if "w4" in given["text"] else {"text": given["text"]}

    for count in (4, 5, 9):
        rows = texts(WORDS[:count])
        assert_alike(fp.datasets.map(rows, drop, **options), rows.map(drop, **options))


def test_appended_copies_get_answers_of_their_own(service, passes):
    def sample(row):
        return {"answer": service.ask(row["text"])}

    expected = []
    for count in (5, 7, 10):
        service.replies = {"same": count}
        expected += [count] * (count - len(expected))
        assert fp.datasets.map(texts(["same"] * count), sample, **BY_ROW)["answer"][:] == expected
    assert passes == [5, 3, 6]


def test_an_edit_before_the_end_is_no_append(passes):
    _, function, options = CASES["rows"]
    fp.datasets.map(texts(WORDS[:8]), function, **options)
    rows = texts(["edited", *WORDS[1:]])
    assert_alike(fp.datasets.map(rows, function, **options), rows.map(function))
    assert passes == [8, 12]


def test_an_append_follows_a_file_that_earlier_rows_read(here):
    def read(row):
        return {"note": (here / "note").read_text() if row["text"] == "w1" else ""}

    for count, note in ((6, "old"), (9, "old"), (9, "newer"), (12, "the newest")):
        (here / "note").write_text(note)
        rows = texts(WORDS[:count])
        assert_alike(fp.datasets.map(rows, read, **BY_ROW), rows.map(read))


def test_an_append_repeats_what_earlier_rows_added():
    def counting():
        totals = {"letters": 0}

        def count(row):
            totals["letters"] += len(row["text"])
            return {"size": len(row["text"])}

        return count, totals

    for length in (6, 12, 12):
        count, totals = counting()
        fp.datasets.map(texts(WORDS[:length]), count, **BY_ROW)
        assert totals["letters"] == len("".join(WORDS[:length]))
