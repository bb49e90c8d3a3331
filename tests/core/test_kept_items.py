"""An item or a result that the function also keeps in its state is that very object after a hit."""

import pytest
from reruns import assert_as_uncached, run_program

PRELUDE = """
from concurrent.futures import ThreadPoolExecutor
class Doc:
    def __init__(self, text):
        self.text = text
texts = ["a", "", "a", "b", <<~"a", "", "c">>]
rows = [{"text": text, "tags": []} for text in texts]
docs = list(map(Doc, texts))
def lazily(function, items):
    return list(fp.imap(function, items))
def by_rows(function, items):
    return fp.map(lambda batch: [function(item) for item in batch], items, batch_size=2, rowwise=True)
def in_batches(function, items):
    return fp.map(lambda batch: [function(item) for item in batch], items, batch_size=2)
def in_threads(function, items):
    with ThreadPoolExecutor(1) as pool:
        return fp.map(function, items, executor=pool)
"""
PROGRAMS = {
    "rejected, and then removed": """
rejected = []
def size(doc):
    if not doc.text:
        rejected.append(doc)
    return len(doc.text)
mapped(size, docs)
for doc in rejected:
    docs.remove(doc)
result = [doc.text for doc in docs]
""",
    "a part is noted, and then edited": """
empty = []
def size(row):
    if not row["text"]:
        empty.append((0, row["tags"]))
    return len(row["text"])
mapped(size, rows)
for _, tags in empty:
    tags.append("empty")
result = rows
""",
    "edited, and then collected": """
cleaned = []
def clean(row):
    row["size"] = len(row["text"])
    cleaned.append(row)
mapped(clean, rows)
result = cleaned, [kept is row for kept, row in zip(cleaned, rows)]
""",
    "grouped, and then edited": """
groups = {}
def group(row):
    groups.setdefault(row["text"], []).append(row)
    return len(groups)
result = mapped(group, rows), rows
for members in groups.values():
    for row in members:
        row["copies"] = len(members)
""",
    "a set of the rejected": """
rejected = set()
def size(doc):
    if not doc.text:
        rejected.add(doc)
    return len(rejected)
mapped(size, docs)
result = [doc.text for doc in docs if doc not in rejected]
""",
    "a result that later items extend": """
first = {}
def merge(text):
    if text in first:
        first[text]["copies"] += 1
        return None
    first[text] = {"text": text, "copies": 1}
    return first[text]
result = mapped(merge, texts)
""",
    "a result that an earlier item made": """
users = {}
def visit(text):
    user = users.setdefault(text, {"visits": 0})
    user["visits"] += 1
    return {"user": user}
result = mapped(visit, texts)
""",
    "an object of the state is put into each item": """
users = {}
def visit(row):
    row["user"] = users.setdefault(row["text"], {"visits": 0})
    row["user"]["visits"] += 1
    return row
result = [each is row for each, row in zip(mapped(visit, rows), rows)], rows
""",
    "a shared part is replaced by a copy": """
tags = ["raw"]
for row, doc in zip(rows, docs):
    row["tags"] = doc.tags = tags
def own(item):
    fields = item if isinstance(item, dict) else vars(item)
    fields["tags"] = sorted(fields["tags"])
mapped(own, rows + docs)
rows[0]["tags"].append("first")
docs[1].tags.append("second")
result = rows, [doc.tags for doc in docs], tags
""",
    "a key moves to the end": """
def clean(row):
    row["text"] = row.pop("text").upper()
    row["size"] = 1
mapped(clean, rows)
result = [list(row.items()) for row in rows]
""",
}
EDITING = {
    "a later item edits the first of its kind": """
first = {}
def is_first(row):
    if row["text"] in first:
        first[row["text"]]["tags"].append("repeated")
    return first.setdefault(row["text"], row) is row
result = mapped(is_first, rows), rows
""",
    "each item points to the next": """
previous = None
def link(row):
    global previous
    if previous:
        previous["next"] = row["text"]
    previous = row
mapped(link, rows)
result = rows
""",
    "an item is edited and kept": """
by_text = {}
def index(row):
    row["number"] = len(by_text)
    by_text[row["text"]] = row
mapped(index, rows)
by_text["a"]["tags"].append("last")
result = rows
""",
}
ways = pytest.mark.parametrize("way", ["fp.map", "lazily", "by_rows", "in_batches"])


@ways
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_reused_with_the_very_objects(name, way):
    program = f"{PRELUDE}mapped = {way}{PROGRAMS[name]}"
    first, _ = assert_as_uncached(program)
    again = run_program(program)
    assert (again.result, again.misses, first.warnings) == (first.result, 0, [])


def test_a_pools_threads_add_the_very_items():
    test_it_is_reused_with_the_very_objects("rejected, and then removed", "in_threads")


@ways
@pytest.mark.parametrize("name", EDITING)
def test_kept_items_that_are_edited_are_reused_or_named(name, way):
    program = f"{PRELUDE}mapped = {way}{EDITING[name]}"
    first, _ = assert_as_uncached(program)
    again = run_program(program)
    assert again.result == first.result
    assert not again.misses or "item" in first.warnings[0]
