"""A column that a stream's function also keeps in its state is that very object after a hit."""

import pytest
from reruns import assert_as_uncached, run_program

from support import cases

PRELUDE = """
from datasets import Dataset
texts = ["a b", "c", "a b", <<~"c", "d">>]
columns = {"text": texts, "urls": [[f"u{n}"] for n in range(len(texts))]}
stream = Dataset.from_dict(columns).to_iterable_dataset()
"""
PROGRAMS = {
    "a later row extends the first of its kind": """
first = {}
def is_new(row):
    if row["text"] in first:
        first[row["text"]]["urls"].extend(row["urls"])
    return first.setdefault(row["text"], row) is row
result = list(fp.datasets.filter(stream, is_new)), first
""",
    "a new column is indexed, and then edited": """
index = {}
def split(row):
    index[len(index)] = words = row["text"].split()
    return {"words": words}
for row in list(fp.datasets.map(stream, split)):
    row["words"].append("end")
result = index
""",
    "an object of the state is put into the row": """
users = {}
def visit(row):
    row["user"] = users.setdefault(row["text"], {"visits": 0})
    row["user"]["visits"] += 1
    return row
result = list(fp.datasets.map(stream, visit))
""",
    "a batch's rows are grouped, and then edited": """
groups = {}
def group(batch):
    for text, urls in zip(batch["text"], batch["urls"]):
        groups.setdefault(text, []).append(urls)
    return {"groups": [len(groups)] * len(batch["text"])}
result = list(fp.datasets.map(stream, group, batched=True, batch_size=2))
for members in groups.values():
    members[0].append("first")
""",
}


@cases(PROGRAMS)
def test_it_is_reused_with_the_very_objects(program):
    first, _ = assert_as_uncached(PRELUDE + program)
    again = run_program(PRELUDE + program)
    assert (again.result, again.misses, first.warnings) == (first.result, 0, [])


@pytest.mark.needs("datasets>=3.6")
def test_an_async_row_that_edits_an_earlier_one_is_not_reused():
    program = """
import asyncio
first = {}
async def merge(row):
    await asyncio.sleep(0)
    if first.setdefault(row["text"], row["urls"]) is not row["urls"]:
        first[row["text"]].extend(row["urls"])
    return {"kinds": len(first)}
result = list(fp.datasets.map(stream, merge)), first
"""
    first, _ = assert_as_uncached(PRELUDE + program)
    assert run_program(PRELUDE + program).result == first.result
    assert "it edits an earlier row" in first.warnings[0]
