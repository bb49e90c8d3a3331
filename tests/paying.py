"""A stand-in for a paid service, whose answers a test can change without changing any key."""

import pytest
from probes import Probe, assert_alike

import fingerprint as fp
import fingerprint.datasets


class Service(Probe):
    def __init__(self, path):
        super().__init__(path)
        self.replies = {}  # in place of the usual ones
        self.delays = {}  # in seconds

    def ask(self, text):
        self(text)
        return self.replies.get(text, text.upper())

    def delay(self, text):
        return self.delays.get(text, 0)

    def bill(self, step, rows, function, **options):
        """How many rows are asked for, to give what the library gives for today's replies."""
        before = self.count
        result = getattr(fp.datasets, step)(rows, function, **options)
        asked = self.count - before
        assert_alike(result, by_library(step, rows, function, **options))
        return asked


def by_library(step, rows, function, **options):
    ours = "keep version expires depends reuse rowwise stateless store num_proc".split()
    theirs = {name: value for name, value in options.items() if name not in ours}
    return getattr(rows, step)(function, **theirs | {"load_from_cache_file": False})


def labeller(service, options=(), suffix=""):
    """Another `suffix` is an edit that changes the key."""

    def label(row):
        reply = service.ask(row["text"])
        return {"label": reply + suffix if suffix.strip() else reply}

    def label_all(batch):
        return {"label": [label({"text": text})["label"] for text in batch["text"]]}

    return label_all if "batched" in options else label


@pytest.fixture(name="service")
def service_fixture(tmp_path):
    return Service(tmp_path / "service")
