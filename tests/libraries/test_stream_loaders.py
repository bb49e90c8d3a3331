"""The workers of a DataLoader store a stream's rows, and find each other's."""

import multiprocessing
import re
from pathlib import Path

import pytest

from support import python

PROGRAM = """
import itertools, os, sys
from datasets import Dataset
from torch.utils.data import DataLoader
import fingerprint as fp, fingerprint.datasets

def square(row):
    os.write(2, b"<%d>" % row["n"])
    return {"square": row["n"] ** 2}

if __name__ == "__main__":
    rows = Dataset.from_dict({"n": range(40)}).to_iterable_dataset(num_shards=4)
    rows = fp.datasets.map(rows.with_format("torch"), square).shuffle(seed=0, buffer_size=2)
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": sys.argv[1]}
    if sys.argv[1] == "fork":
        for row in DataLoader(rows, **options):
            break
    loader = DataLoader(rows, persistent_workers=True, **options)
    for epoch in range(3):
        rows.set_epoch(epoch)
        print([int(row["square"]) for row in loader])
"""


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_each_row_is_computed_once(method, here):
    Path("train.py").write_text(PROGRAM)
    done = python("train.py", method)
    assert sorted(map(int, re.findall(r"<(\d+)>", done.stderr))) == list(range(40))
    assert "CacheWarning" not in done.stderr
    assert done.stdout == python("train.py", method, FINGERPRINT_DISABLE=1).stdout
