"""Helpers for the tests of dataset steps."""

import contextlib

from datasets import Dataset

from support import Tally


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
    return [entry for entry in store.rglob("*.entry") if b'"segment": {' in entry.read_bytes()]


def assert_alike(ours, theirs):
    """The same rows in the same order, with the same features and format."""
    # As text, which tells 1 from 1.0 and takes NaN for itself.
    found, expected = (repr([d.with_format(None)[:], d.features, d.format]) for d in (ours, theirs))
    assert found == expected, f"{found[:2000]}\n!=\n{expected[:2000]}"
