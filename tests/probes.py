"""Helpers for the tests of dataset steps."""

import contextlib

from datasets import Dataset

import fingerprint as fp
from support import Tally

WORDS = [f"w{n}" for n in range(12)]
BATCHED = {"batched": True, "batch_size": 4}
ROWWISE = BATCHED | {"rowwise": True}


class Probe(Tally):
    """Counts the rows that are computed, and fails at one on demand. It is part of no key."""

    fails_at, error = None, ConnectionError

    def __call__(self, text):
        if text == self.fails_at:
            raise self.error
        super().__call__()

    @contextlib.contextmanager
    def failing(self, text, error=ConnectionError):
        self.fails_at, self.error = text, error
        try:
            yield
        finally:
            self.fails_at = None


def texts(words):
    return Dataset.from_dict({"text": list(words)})


def segment_entries(store):
    contents = {entry: entry.read_bytes() for entry in store.rglob("*.entry")}
    return [
        entry
        for entry, data in contents.items()
        if b'"segment": {' in data and b'"note": ' not in data
    ]


def assert_alike(ours, theirs):
    """The same rows in the same order, with the same features and format."""
    # As text, which tells 1 from 1.0 and takes NaN for itself.
    found, expected = (repr([d.with_format(None)[:], d.features, d.format]) for d in (ours, theirs))
    assert found == expected, f"{found[:2000]}\n!=\n{expected[:2000]}"


def functions(step, probe, options):
    """The function that the library is given, and one that tells the probe of each row too."""
    batched = options.get("batched")

    def answer(text):
        return text.upper() if step == "map" else text[-1] not in "37"

    def plain(given, *position):
        answers = list(map(answer, given["text"])) if batched else answer(given["text"])
        return {"label": answers} if step == "map" else answers

    def counted(given, *position):
        words = given["text"] if batched else [given["text"]]
        for text in words:
            probe(text)
        return plain(given)

    return plain, counted


def run(step, rows, probe, **options):
    """How many rows were computed for a result that is the library's."""
    plain, counted = functions(step, probe, options)
    before = probe.count
    result = getattr(fp.datasets, step)(rows, counted, **options)
    theirs = {k: v for k, v in options.items() if k not in ("rowwise", "executor", "store")}
    assert_alike(result, getattr(rows, step)(plain, **theirs))
    return probe.count - before


def numbering():
    ids = {}
    return lambda row: {"id": ids.setdefault(row["text"], len(ids))}
