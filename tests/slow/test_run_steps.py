"""`fingerprint run` caches the dataset steps of a program that has never heard of it."""

import sys

import pytest

from support import cli, python, write

TRAIN = """
import sqlite3, time
from datasets import Dataset

LEAST = <<2 ~ 3>>
db = sqlite3.connect(":memory:")

def square(row):
    time.sleep(0.05)
    return {"square": row["n"] ** 2}

def is_large(row):
    return row["n"] >= LEAST

def look_up(row):
    return {"one": db.execute("select 1").fetchone()[0]}

print(Dataset.from_dict({"n": [1, 2, 3]}).map(square).filter(is_large).map(look_up)[:]["square"])
"""


def test_the_summary_says_what_hit_what_missed_and_why_and_the_time_saved(here):
    write(TRAIN)
    first = cli("run", sys.executable, "main.py")
    assert first.stdout == "[4, 9]\n"
    assert "fingerprint: 2 misses, 1 uncached; 0.0 s saved\n" in first.stderr

    write(TRAIN, side=1)
    second = cli("run", "sh", "-c", '"$0" main.py; exit 5', sys.executable)  # a grandchild
    assert (second.returncode, second.stdout) == (5, "[9]\n")
    total, *lines = second.stderr[second.stderr.rindex("fingerprint: ") :].splitlines()
    assert total.startswith("fingerprint: 1 hit, 1 miss, 1 uncached; ")
    assert float(total.split()[-3]) >= 0.1
    steps = [line.split()[:3] for line in lines if not line.startswith("    ")]
    assert steps == [
        ["square", "1", "hit;"],
        ["is_large", "1", "miss"],
        ["look_up", "1", "uncached"],
    ]
    assert "LEAST" in lines[2] and "2 → 3" in lines[2]
    assert "db" in lines[-1]


LIBRARY_INSIDE_A_CALL = """
import logging, os, sys
import fingerprint as fp

logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("fingerprint").setLevel(logging.INFO)

@fp.cached
def size():
    import datasets
    return len(datasets.Dataset.from_dict({"n": [1, 2]}))

size()
"""


def test_the_start_up_code_is_in_no_key_and_is_no_input(here, store):
    write(LIBRARY_INSIDE_A_CALL)
    under, plain = cli("run", sys.executable, "main.py"), python("main.py")
    assert under.stdout.startswith("miss size")
    assert plain.stdout == under.stdout.replace("miss", "hit")
    (entry,) = store.rglob("*.entry")
    assert b"startup" not in entry.read_bytes()


@pytest.mark.parametrize("first", ["fingerprint.datasets", "fingerprint.pickling.datasets"])
def test_it_patches_a_program_that_reaches_datasets_through_this_package(here, first):
    code = (
        f"import {first}, datasets; datasets.Dataset.from_dict({{'n': [1]}}).map(lambda row: row)"
    )
    assert "fingerprint: 1 miss;" in cli("run", sys.executable, "-c", code).stderr
