"""A run that its consumer has steered through an item is not the generator's result."""

import sys

from reruns import compare

from support import cases

TREE = """
def walk():
    todo = [""]
    while todo:
        path = todo.pop()
        names = ["a", "skip"] if len(path) < 2 else []
        yield path, names, ["file"]
        todo += [path + name for name in names]
"""
LOOP = """
for path, names, files in fp.cached(source)():
    show(path)
    files.clear()
    <<names[:] = [name for name in names if name != "skip"] ~ pass>>
"""
STEERED = {
    "directly": "source = walk",
    "through yield from": "def source(): yield from walk()",
    "through a loop": "def source():\n    for item in walk(): yield item",
    "os.walk": """
for folder in ("r/a", "r/skip/x"): os.makedirs(folder, exist_ok=True)
def source():
    for path, names, files in os.walk("r"):
        names.sort()
        yield path, names, files
""",
}


@cases(STEERED)
def test_a_pruned_run_is_not_stored(program):
    pruned, whole, again = compare(TREE + program + LOOP, (0, 1, 1))
    assert "changes an item that it still uses" in pruned.warnings[0]
    assert (whole.warnings, again.misses) == ([], 0)


def test_nor_is_that_of_an_async_generator():
    program = """
import asyncio
@fp.cached
async def numbers():
    todo = [1, 2, 3]
    while todo: yield todo.pop(), list(todo), todo if len(todo) == 2 else None
async def main():
    async for n, _, todo in numbers():
        show(n)
        <<todo and todo.clear() ~ pass>>
asyncio.run(main())
"""
    assert compare(program, (0, 1))[0].warnings


LET_GO = {
    "a numbered loop": "for n, row in enumerate(load()):\n        row['at'] = n\n        yield row",
    "a dict": "for _, row in dict(enumerate(load())).items(): yield row",
    "a shared part": "meta = {}\n    for n in range(3): yield {'n': n, 'meta': meta}",
}
if sys.version_info < (3, 15):  # which loops over a list with no iterator to tell its place
    LET_GO["a list"] = "yield from load()"
    LET_GO["a loop"] = "rows = load()\n    for row in rows: yield row"


@cases(LET_GO)
def test_an_item_that_it_has_let_go_of_may_be_changed(program):
    program = f"""
def load(): return [{{"n": n}} for n in range(3)]
@fp.cached
def rows():
    {program}
for row in rows():
    show(row)
    row["n"] = None
"""
    first, again = compare(program, (0, 0))
    assert (first.warnings, again.misses) == ([], 0)


COMPLETED_LATER = {
    "a section gets its lines": """
    for line in ["#a", "x", "#b", "y"]:
        if line[0] == "#":
            section = {"title": line, "body": []}
            yield section
        else:
            section["body"].append(line)
""",
    "the first of its kind, much later": """
    first = {}
    for n, text in enumerate([*map(str, range(5000)), "0"]):
        if text in first:
            first[text].append(n)
        else:
            first[text] = [n]
            yield {"ids": first[text]}
""",
    "after the last item": """
    header = {"total": None}
    yield header
    yield 1
    header["total"] = 1
""",
}


@cases(COMPLETED_LATER)
def test_a_generator_that_completes_an_item_later_is_not_stored(program):
    first, _ = compare(f"@fp.cached\ndef rows():{program}result = list(rows())", (0, 0))
    assert "changes after it was yielded" in first.warnings[0]


def test_one_that_only_reads_its_earlier_items_is():
    program = """
@fp.cached
def rows():
    first, meta = {}, {"source": "a"}
    for n in range(5000):
        yield first.setdefault(n % 3000, {"n": n, "meta": meta})
result = list(rows())
"""
    first, again = compare(program, (0, 0))
    assert (first.warnings, again.misses) == ([], 0)


def test_items_that_it_has_let_go_of_are_not_held(monkeypatch):
    monkeypatch.setattr("fingerprint.calls.steering._FREE_SECONDS", 1000)  # to search at each item
    program = """
import weakref
class Row: pass
@fp.cached
def rows():
    meta = {}
    for n in range(100):
        row = Row()
        row.meta = meta
        yield row
        assert row.meta is meta
alive, most = weakref.WeakSet(), 0
for row in rows():
    alive.add(row)
    most = max(most, len(alive))
result = [most < 5]
"""
    assert compare(program, (0,))[0].result == [True]
