"""The step behind store-steps-inputs. Editing anything here changes keys that are pinned."""

from pathlib import Path
from unittest import mock

from datasets import Dataset

import fingerprint as fp
from fingerprint.calls.call import Call
from fingerprint.state.lru import Held

from .steps import Pinned


def write_files():
    for name in ("a", "b", "c", "suffix"):
        Path(name).write_text(name.upper())


def read(names, function=None):
    return fp.datasets.map(Dataset.from_dict({"name": list(names)}), Pinned("read", function))


def make_the_store():
    """Each row reads its own file. The second fills a memo from another, which the third uses."""
    memo = []

    def suffix():
        if not memo:
            memo.append(Path("suffix").read_text())
        return memo[0]

    def content(row):
        own = Path(row["name"]).read_text()
        return {"content": own if row["name"] == "a" else own + suffix()}

    write_files()
    with mock.patch.object(Call, "carriers", [Held(suffix.__code__)]):  # a pinned key shows none
        read("abc", content)
