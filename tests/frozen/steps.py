"""The steps behind store-steps. Editing anything here changes keys that are pinned."""

from datasets import Dataset

import fingerprint as fp
import fingerprint.datasets


class Pinned:
    """A function with one key on every Python. Only the run that made the store could call it."""

    def __init__(self, name, function=None):
        self.__name__, self.function = name, function

    def __fingerprint__(self):
        return self.__name__

    def __call__(self, given):
        assert self.function, "missed"
        return self.function(given)


def rows(numbers):
    return Dataset.from_dict({"n": numbers, "text": [f"{n} " * 2000 for n in numbers]})


def label(numbers, function=None):
    return fp.datasets.map(rows(numbers), Pinned("label", function))


def spell(numbers, function=None):
    options = {"batched": True, "batch_size": 2, "remove_columns": "text"}
    return fp.datasets.map(rows(numbers), Pinned("spell", function), **options)


def odd(numbers, function=None):
    return fp.datasets.filter(rows(numbers), Pinned("odd", function))


def make_the_store():
    for count in (5, 6):
        label(range(count), lambda row: {"size": len(row["text"]) + row.pop("n")})
    spell(range(4), lambda batch: {"long": [str(n) * 1000 for n in batch["n"]]})
    odd(range(4), lambda row: row["n"] % 2)
