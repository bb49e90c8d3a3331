"""A row depends on the columns that it read, in whatever way it read them."""

import copy
import json
import operator
import pickle

import pytest
from datasets import ClassLabel, Dataset, Features, Value
from paying import labeller, service_fixture  # noqa: F401
from probes import BATCHED, ROWWISE

import fingerprint as fp

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")

FIRST = {"text": ["a", "b"], "n": [1, 2]}
# Each differs from the first in one way.
OTHER_VALUES = FIRST | {"n": [3, 4]}
NEW_COLUMN = FIRST | {"extra": [5, 6]}
OTHER_TEXT = FIRST | {"text": ["c", "d"]}
TEXT, NAMES, ALL = [0, 0, 2], [0, 2, 2], [2, 2, 2]


def helper(row):
    return row["text"]


@fp.cached
def cached_helper(row):
    return row["n"]


def matched(row):
    match row:
        case {"text": text, "extra": extra}:
            return text, extra
    return None


def scratch(row):
    row["extra"] = 0
    return row.pop("extra")


USES = {
    "item": (lambda row: row["text"], TEXT),
    "get": (lambda row: row.get("text"), TEXT),
    "get a missing one": (lambda row: row.get("extra"), NAMES),
    "in": (lambda row: "extra" in row, NAMES),
    "len": (len, NAMES),
    "iteration": (lambda row: [name for name in row], NAMES),
    "keys": (lambda row: list(row.keys()), NAMES),
    "match": (matched, NAMES),
    "setdefault": (lambda row: row.setdefault("extra", 0), NAMES),
    "scratch column": (scratch, NAMES),
    "pop": (lambda row: row.pop("text"), TEXT),
    "pop another": (lambda row: row.pop("n"), [2, 0, 2]),
    "helper": (helper, TEXT),
    "cached helper": (lambda row: [cached_helper(row), cached_helper(row)], ALL),
    "hashed": (fp.hash_object, ALL),
    "itemgetter": (operator.itemgetter("text"), TEXT),
    "format_map": ("{text}".format_map, TEXT),
    "dict": (dict, ALL),
    "unpacked": (lambda row: {**row}, ALL),
    "or": (lambda row: dict(row | {"x": 1}), ALL),
    "reflected or": (lambda row: dict({"x": 1} | row), ALL),
    "values": (lambda row: list(row.values()), ALL),
    "equality": (lambda row: row == {"text": "a", "n": 1}, ALL),
    "f-string": (lambda row: f"{row}", ALL),
    "copy": (lambda row: dict(row.copy()), ALL),
    "deepcopy": (lambda row: dict(copy.deepcopy(row)), ALL),
    "pickle": (lambda row: dict(pickle.loads(pickle.dumps(row))), ALL),
}


def bills(service, step, function, format=None, **options):
    tables = (FIRST, OTHER_VALUES, NEW_COLUMN, OTHER_TEXT)
    rows = (Dataset.from_dict(table).with_format(format) for table in tables)
    return [service.bill(step, each, function, **options) for each in rows][1:]


@pytest.mark.parametrize(("use", "expected"), USES.values(), ids=USES)
def test_each_use_of_a_row_in_a_map(use, expected, service):
    def describe(row):
        service.ask(row["text"])
        return {"seen": repr(use(row))}

    assert bills(service, "map", describe) == expected


@pytest.mark.parametrize(("step", "format"), [("filter", None), ("map", "numpy")])
def test_each_use_of_a_plain_dict(step, format, service):
    """Filters and formats are given one, which native code could read without a trace."""
    uses = [
        ('row["text"]', TEXT),
        ('row.get("extra")', NAMES),
        ('"extra" in row', NAMES),
        ("[name for name in row]", NAMES),
        ('row.pop("text")', TEXT),
        ("list(row.items())", ALL),
        ("{**row}", ALL),
        ("row | {}", ALL),
        ("json.dumps(row, default=str)", ALL),
        ("(lambda: json.dumps(row, default=str))()", ALL),
        ("list(reversed(row))", ALL),
    ]
    for use, expected in uses:
        answer = "{'seen': seen}" if step == "map" else "sum(seen.encode()) % 2"
        scope = {"service": service, "json": json, "__name__": "__main__"}
        source = f"""def describe(row):
            service.ask(str(row["text"]))
            seen = repr({use})
            return {answer}"""
        exec(compile(source, __file__, "exec"), scope)
        assert bills(service, step, scope["describe"], format) == expected, use


@pytest.mark.parametrize("options", [{}, BATCHED, ROWWISE])
def test_a_row_that_is_returned_passes_todays_columns(options, service):
    def label(given):
        text = given["text"]
        given["label"] = list(map(service.ask, text)) if options else service.ask(text)
        return given

    assert bills(service, "map", label, **options) == TEXT


@pytest.mark.parametrize(
    ("wrap", "format"),
    [
        (lambda row: row | {"x": 1}, None),
        (lambda row: {"nested": row}, None),
        (lambda row: {"nested": [row]}, None),
        (lambda row: row, "numpy"),
    ],
)
def test_a_row_that_is_part_of_the_output_is_read_whole(wrap, format, service):
    def function(row):
        service.ask(str(row["text"]))
        return wrap(row)

    assert bills(service, "map", function, format) == ALL


@pytest.mark.parametrize("format", ["pandas", "arrow"])
def test_a_frame_or_a_table_is_read_whole(format, service):
    def same(batch):
        for text in batch["text"]:
            service.ask(str(text))
        return batch

    assert bills(service, "map", same, format, batched=True) == ALL


def test_only_the_rows_that_read_a_column_depend_on_it(service):
    def sometimes(row):
        return {"m": row["n"] if service.ask(row["text"]) == "A" else 0}

    assert bills(service, "map", sometimes) == [1, 0, 2]


@pytest.mark.parametrize("options", [{}, BATCHED])
def test_remove_columns_leaves_rows_valid(options, service):
    rows, label = Dataset.from_dict(FIRST), labeller(service, options)
    removed = (None, "n", ["text", "n"], "text")
    found = [service.bill("map", rows, label, remove_columns=r, **options) for r in removed]
    assert found == [2, 0, 0, 0]


def test_a_new_class_label_counts_only_for_rows_that_read_it(service):
    def reads_it(row):
        return {"label": f"{service.ask(row['text'])}{row['n']}"}

    found = []
    for names in ("abc", "abcd"):
        features = Features(text=Value("string"), n=ClassLabel(names=list(names)))
        rows = Dataset.from_dict(FIRST, features)
        found += [service.bill("map", rows, f) for f in (labeller(service), reads_it)]
    assert found == [2, 2, 0, 2]


@pytest.mark.parametrize("edit", ["pass", "ids.reverse()", "ids[0] = ids[0] + 0.0", "ids.pop()"])
def test_a_list_that_is_edited_in_place_comes_back_edited(edit):
    namespace = {}
    exec(f"def size(row):\n ids = row['ids']\n {edit}\n return {{'size': len(ids)}}", namespace)
    rows = Dataset.from_dict({"ids": [[1, 2], [3, 4], [5, 6]]})
    for chosen in (rows, rows.select([2, 0])):
        ours, theirs = fp.datasets.map(chosen, namespace["size"]), chosen.map(namespace["size"])
        assert (ours.to_list(), ours.features) == (theirs.to_list(), theirs.features)
