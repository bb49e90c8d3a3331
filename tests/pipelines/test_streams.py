"""A step on a stream gives what the library's own gives, and computes each row once."""

import asyncio
import copy
import itertools
import json
import pickle
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import pyarrow.compute as pc
import pytest
from datasets import Dataset, Features, IterableDataset, IterableDatasetDict, Value
from datasets.distributed import split_dataset_by_node

import fingerprint as fp
import fingerprint.datasets
from fingerprint.calls import journal
from support import Tally, edit_tests, python

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
later_releases = pytest.mark.needs("datasets>=3.6")

TEXTS = ["a", "bb", "ccc", "a", "dd", "e", "fff", "g"]
BATCHED = {"batched": True, "batch_size": 3}
ROWWISE = BATCHED | {"rowwise": True}
count = Tally("")


@pytest.fixture(autouse=True)
def counting(tally):
    count.path = tally.path


def stream(texts=TEXTS, shards=2):
    columns = {"text": texts, "n": list(map(len, texts)), "tags": [[text] for text in texts]}
    rows = Dataset.from_dict(columns).to_iterable_dataset(num_shards=shards)
    if datasets.__version__.startswith("2."):  # it can read a step on typed rows only once
        rows.info.features = None
    return rows


def computed(rows):
    before = count.count
    return list(rows), count.count - before


def run(step, source, function, then=lambda rows: rows, **options):
    """How many rows it computes. The result must be the library's."""
    theirs = {name: options[name] for name in options.keys() - fp.rows.options.NAMES}
    expected = list(then(getattr(source, step)(function, **theirs)))
    found, calls = computed(then(getattr(fp.datasets, step)(source, function, **options)))
    assert repr(found) == repr(expected)
    return calls


def counted(result, rows=1):
    for _ in range(rows):
        count()
    return result


def upper(row):
    return counted({"upper": row["text"].upper()})


def uppers(batch):
    return counted({"upper": [text.upper() for text in batch["text"]]}, len(batch["text"]))


def edits_its_row(row):
    row["text"] = row.pop("text").upper()
    row["tags"].append("new")
    del row["n"]
    return counted(row)


def edits_inside(row):
    row["tags"].append("new")
    row["lost"] = 1
    return counted({"other": 1})


def edits_its_batch(batch):
    for place, text in enumerate(batch["text"]):
        if text == "ccc":
            batch["text"][place] = "edited"
    batch["twice"] = [2 * n for n in batch["n"]]
    return counted(batch, len(batch["n"]))


def marks_and_keeps(row):
    row["seen"] = True
    return counted(row["n"] > 1)


def are_long(batch):
    return counted([n > 1 for n in batch["n"]], len(batch["n"]))


STEPS = {
    "plain": ("map", upper, {}),
    "batched": ("map", uppers, BATCHED),
    "one batch": ("map", uppers, {"batched": True, "batch_size": None}),
    "rowwise": ("map", uppers, ROWWISE),
    "indices": ("map", lambda row, i: counted({"i": i}), {"with_indices": True}),
    "columns": ("map", lambda n, t: counted({"x": t * n}), {"input_columns": ["n", "text"]}),
    "removed": ("map", upper, {"remove_columns": ["text", "tags"]}),
    "keywords": ("map", lambda row, by: counted({"n": row["n"] * by}), {"fn_kwargs": {"by": 3}}),
    "edited row": ("map", edits_its_row, {}),
    "edited and removed": ("map", edits_its_row, {"remove_columns": "tags"}),
    "edited inside": ("map", edits_inside, {}),
    "edited inside and removed": ("map", edits_inside, {"remove_columns": "tags"}),
    "edited batch": ("map", edits_its_batch, BATCHED),
    "edited rowwise": ("map", edits_its_batch, ROWWISE),
    "more rows": (
        "map",
        lambda batch: counted({"letter": list("".join(batch["text"]))}, len(batch["text"])),
        BATCHED | {"remove_columns": ["text", "n", "tags"]},
    ),
    "features": (
        "map",
        upper,
        {"remove_columns": ["text", "tags"]}
        | {"features": Features({"n": Value("float32"), "upper": Value("string")})},
    ),
    "filter": ("filter", lambda row: counted(re.match("[a-c]", row["text"])), {}),
    "filter that assigns": ("filter", marks_and_keeps, {}),
    "batched filter": ("filter", are_long, BATCHED),
    "rowwise filter": ("filter", are_long, ROWWISE),
    "filter by column": ("filter", lambda n: counted(n > 1), {"input_columns": "n"}),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_second_run_computes_nothing(name):
    step, function, options = STEPS[name]
    assert run(step, stream(), function, **options) == 8
    assert run(step, stream(), function, **options) == 0


@pytest.mark.parametrize("name", [n for n in STEPS if "rowwise" in n or not STEPS[n][2]])
def test_only_a_new_row_is_computed(name):
    step, function, options = STEPS[name]
    run(step, stream(), function, **options)
    assert run(step, stream(["new", *TEXTS[::-1]]), function, **options) == 1


def test_what_the_function_is_given_counts():
    def times(row, by):
        return counted({"x": row["n"] * by})

    def added(value, *index):
        return counted({"x": repr((value, index))})

    assert run("map", stream(), times, fn_kwargs={"by": 2}) == 8
    assert run("map", stream(), times, fn_kwargs={"by": 3}) == 8
    assert run("map", stream(), added, input_columns="n") == 8
    assert run("map", stream(), added, input_columns="n", with_indices=True) == 8
    assert run("map", stream(), added, input_columns="text") == 8
    assert run("map", stream().remove_columns("tags"), added, input_columns="text") == 0
    assert run("map", stream(), edits_inside, remove_columns="tags") == 8
    assert run("map", stream(), edits_inside) == 0


def doubled_table(table):
    return counted(table.append_column("twice", pc.multiply(table["n"], 2)), len(table))


def doubled_frame(frame):
    frame["twice"] = frame["n"] * 2
    return counted(frame, len(frame))


def doubled_array(batch):
    return counted({"twice": batch["n"] * 2}, len(batch["n"]))


@pytest.mark.parametrize("options", [BATCHED, ROWWISE], ids=["batched", "rowwise"])
@pytest.mark.parametrize(
    ("kind", "step", "function"),
    [
        ("numpy", "map", doubled_array),
        ("numpy", "filter", lambda batch: counted(batch["n"] > 1, len(batch["n"]))),
        ("arrow", "map", doubled_table),
        pytest.param(
            "arrow",
            "filter",
            lambda table: counted(pc.greater(table["n"], 1), len(table)),
            marks=pytest.mark.needs("datasets>=5"),
        ),
        pytest.param("pandas", "map", doubled_frame, marks=later_releases),
    ],
)
def test_formats(kind, step, function, options):
    def rows(texts):
        return stream(texts, 1).remove_columns(["text", "tags"]).with_format(kind)

    assert run(step, rows(TEXTS), function, **options) == 8
    assert run(step, rows(TEXTS), function, **options) == 0
    assert run(step, rows([*TEXTS, "four"]), function, **options) == (3, 1)[options is ROWWISE]


def epochs(rows):
    for epoch in range(3):
        rows.set_epoch(epoch)
        yield from rows


def test_later_epochs_compute_nothing():
    assert run("map", stream(shards=4).shuffle(seed=0, buffer_size=3), upper, epochs) == 8


def test_a_shuffle_after_the_step_numbers_copies_over_all_shards():
    def shuffled(rows):
        return epochs(rows.shuffle(seed=0, buffer_size=3))

    assert run("map", stream(["a", "b"] * 8, shards=8), upper, shuffled) == 16
    assert run("map", stream(["a", "b"] * 8, shards=1), upper) == 0


def test_two_steps_are_read_by_the_threads_of_a_shuffle():
    def rows(map, filter):
        mapped = map(stream([str(n) for n in range(60)], shards=6), lambda row: upper(row))
        return filter(mapped, lambda row: counted("1" in row["upper"])).shuffle(seed=0)

    expected = list(rows(IterableDataset.map, IterableDataset.filter))
    assert computed(rows(fp.datasets.map, fp.datasets.filter)) == (expected, 120)
    assert computed(rows(fp.datasets.map, fp.datasets.filter)) == (expected, 0)


@pytest.mark.parametrize("nodes", [2, 3])
def test_nodes(nodes):
    def each(rows):
        return (list(split_dataset_by_node(rows, rank, nodes)) for rank in range(nodes))

    assert run("map", stream(list("abcdefgh")), upper, each) == 8


@pytest.mark.parametrize("options", [{}, BATCHED], ids=["rows", "batches"])
def test_its_state_is_the_librarys(options):
    function = uppers if options else upper
    ours, theirs = fp.datasets.map(stream(), function, **options), stream().map(function, **options)
    states = [[rows.state_dict() for _ in rows] for rows in (ours, theirs)]
    assert states[0] == states[1]
    for rows in (ours, theirs):
        rows.load_state_dict(states[0][4])
    found, calls = computed(ours)
    assert found == list(theirs)
    assert options or not calls  # the library may cut other batches after it resumes


def test_each_copy_keeps_its_own_answer():
    answers = itertools.count()  # as a service would give them
    rows = fp.datasets.map(stream(), lambda row: {"answer": next(answers)}, ignore=["answers"])
    for _ in range(2):
        assert [row["answer"] for row in rows] == list(range(8))


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_loop_that_is_left_early_keeps_its_rows(is_kept):
    rows = fp.datasets.map(stream(), upper)
    iterator = iter(rows)
    assert computed(itertools.islice(iterator, 3))[1] == 3
    if not is_kept:
        del iterator
    assert computed(rows)[1] == 5


def test_an_iterator_that_is_open_at_exit_keeps_its_rows():
    program = (
        "import datasets, fingerprint as fp, fingerprint.datasets\n"
        "rows = datasets.Dataset.from_dict({'n': [1, 2, 3]}).to_iterable_dataset()\n"
        "rows = iter(fp.datasets.map(rows, lambda row: print(row['n']) or {}))\n"
        "next(rows), next(rows)"
    )
    runs = [python("-c", program) for _ in range(2)]
    assert [(done.stdout, done.stderr) for done in runs] == [("1\n2\n", ""), ("", "")]


def test_what_the_consumer_rebinds_takes_effect_at_the_next_row():
    suffix = ""
    rows = fp.datasets.map(stream(), lambda row: {"x": row["text"] + suffix})
    list(rows)
    found = []
    for row in rows:
        found.append(row["x"])
        suffix = "!"
    assert found == ["a", *(text + "!" for text in TEXTS[1:])]


def test_a_function_with_state_is_reused_in_order():
    def numbering():
        seen = {}
        return lambda row: counted({"id": seen.setdefault(row["n"], len(seen))})

    for texts, calls in [(TEXTS, 8), ([*TEXTS, "four"], 1), (["four", *TEXTS], 9)]:
        expected = list(stream(texts).map(numbering()))
        assert computed(fp.datasets.map(stream(texts), numbering())) == (expected, calls)


def test_a_row_depends_on_the_file_that_it_names(here):
    Path("a.txt").write_text("one")
    Path("b.txt").write_text("two")

    def read(row):
        return counted({"content": Path(row["text"]).read_text()})

    assert run("map", stream(["a.txt", "b.txt"]), read) == 2
    Path("b.txt").write_text("three")
    assert run("map", stream(["a.txt", "b.txt"]), read) == 1


def test_an_error_keeps_the_rows_before_it():
    down = {"e"}

    def fragile(row):
        if row["text"] in down:
            raise ConnectionError
        return upper(row)

    rows = fp.datasets.map(stream(), fragile, ignore=["down"])
    with pytest.raises(ConnectionError) as raised:
        list(rows)
    assert "failed at row 5" in raised.value.__notes__[0]
    down.clear()
    assert computed(rows)[1] == 3


def test_a_result_that_the_library_refuses_is_not_stored():
    for rows in (stream().map, *[lambda f: fp.datasets.map(stream(), f)] * 2):
        before = count.count
        with pytest.raises(TypeError, match="NoneType"):
            list(rows(lambda row: count()))
        assert count.count == before + 1


@later_releases
def test_async_calls_overlap():
    barrier = asyncio.Barrier(8)

    async def ask(row):
        await asyncio.wait_for(barrier.wait(), 60)
        return upper(row)

    async def is_long(row):
        return counted(row["n"] > 1)

    async def asks(batch):
        return uppers(batch)

    for calls in 8, 0:
        rows = fp.datasets.map(stream(), ask, ignore=["barrier"])
        assert computed(rows) == (list(stream().map(upper)), calls)
    assert [run("filter", stream(), is_long) for _ in range(2)] == [8, 0]
    assert run("map", stream(), asks, **ROWWISE) == 8
    assert run("map", stream(["new", *TEXTS]), asks, **ROWWISE) == 1


@later_releases
def test_an_async_step_runs_in_rounds_and_keeps_rows_beside_an_error(monkeypatch):
    monkeypatch.setattr(datasets.config, "MAX_NUM_RUNNING_ASYNC_MAP_FUNCTIONS_IN_PARALLEL", 3)
    down = {"dd"}

    async def ask(row):
        await asyncio.sleep(0.01 / row["n"])
        if row["text"] in down:
            raise ConnectionError
        return upper(row)

    rows = fp.datasets.map(stream(), ask, ignore=["down"])
    with pytest.raises(ConnectionError):
        list(rows)
    down.clear()
    assert computed(rows) == (list(stream().map(upper)), 3)


@pytest.mark.parametrize("options", [{}, ROWWISE], ids=["rows", "rowwise"])
def test_keep_judges_new_rows_and_stored_ones(options):
    function = uppers if options else upper
    assert run("map", stream(), function, keep=lambda out: out["upper"] != "A", **options) == 8
    assert run("map", stream(), function, keep=lambda out: out["upper"] != "G", **options) == 3


def test_options_of_the_key(tmp_path):
    def tagged(row, url):
        return upper(row)

    for url, calls in ("here", 8), ("there", 0):
        assert run("map", stream(), tagged, fn_kwargs={"url": url}, ignore=["url"]) == calls
    for options in {"version": 1}, {"depends": [1]}, {"store": tmp_path / "s"}, {"expires": "1d"}:
        assert [run("map", stream(), upper, **options) for _ in range(2)] == [8, 0]


def test_reuse_takes_the_rows_of_an_earlier_key():
    def version(limit):
        def check(row):
            assert row["text"] != limit
            return upper(row)

        return check

    with pytest.raises(AssertionError) as raised:
        list(fp.datasets.map(stream(), version("dd")))
    key = re.search(r'reuse="(\w+)"', raised.value.__notes__[-1])[1]
    assert run("map", stream(), version(None), reuse=key) == 4


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="split_dataset_by_node"):
        fp.datasets.map(stream(), upper, shard=(0, 2))
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="DataLoader"):
        fp.datasets.map(stream(), upper, executor=pool)
    with pytest.raises(TypeError, match="num_proc"):
        fp.datasets.map(stream(), upper, num_proc=2)
    connection = sqlite3.connect(":memory:")
    rows = stream().map(lambda row: {"x": connection if row["text"] == "ccc" else None})
    with pytest.raises(fp.UnhashableError) as raised:
        list(fp.datasets.map(rows, upper))
    assert any("no key for row 2" in note for note in raised.value.__notes__)
    connection.close()


def test_a_filter_that_edits_inside_a_row_is_not_stored():
    with pytest.warns(fp.CacheWarning, match="changes something inside a row"):
        assert [run("filter", stream(), edits_inside) for _ in range(2)] == [8, 8]


def test_a_dict_of_streams():
    splits = IterableDatasetDict(train=stream(), test=stream(["a", "new"]))
    result = fp.datasets.filter(fp.datasets.map(splits, upper), lambda row: row["upper"] != "A")
    assert type(result) is IterableDatasetDict
    assert computed(result["train"])[1] == 8
    assert computed(row["upper"] for row in result["test"]) == (["NEW"], 1)


def test_a_stream_is_copied_and_keyed_alike_while_it_is_read():
    rows = fp.datasets.map(stream(), upper, expires="1d")
    key, expected = fp.hash_object(rows), list(rows)
    iterator = iter(rows)
    next(iterator)
    for twin in rows, copy.deepcopy(rows), pickle.loads(pickle.dumps(rows)):
        assert fp.hash_object(twin) == key
        assert computed(twin) == (expected, 0)


test_same, test_differ, test_processes = edit_tests(
    same={
        "moved": "<< ~ \n\n>>obj = fp.datasets.map(rows, lambda row: {'x': 1})",
        "ignored": "obj = fp.datasets.map(rows, dict, fn_kwargs={'x': <<1 ~ 2>>}, ignore=['x'])",
    },
    differ={
        "function": "obj = fp.datasets.map(rows, lambda row: {'x': <<1 ~ 2>>})",
        "keywords": "obj = fp.datasets.map(rows, dict, fn_kwargs={'x': <<1 ~ 2>>})",
        "indices": "obj = fp.datasets.filter(rows, print, with_indices=<<True ~ False>>)",
        "batches": "obj = fp.datasets.map(rows, dict, batched=True, batch_size=<<1 ~ 2>>)",
        "source": "obj = fp.datasets.map(rows.take(<<1 ~ 2>>), dict)",
    },
    prelude="import datasets, fingerprint as fp, fingerprint.datasets\n"
    "rows = datasets.Dataset.from_dict({'n': [1, 2]}).to_iterable_dataset()\n",
)


def test_disabled(monkeypatch, store):
    monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
    assert [run("map", stream(), upper, version=1) for _ in range(2)] == [8, 8]
    assert list(store.iterdir()) == []


def test_the_patch_leaves_streams_alone_and_says_so(monkeypatch, tmp_path):
    (events := tmp_path / "journal").touch()
    monkeypatch.setenv(journal.JOURNAL, str(events))
    original = IterableDataset.map
    with fp.datasets.patch():
        rows = stream().map(upper).rename_column("n", "length")
        assert [computed(rows)[1] for _ in range(2)] == [8, 8]
        fp.datasets.filter(rows, bool)
    assert IterableDataset.map is original
    (event,) = map(json.loads, events.read_text().splitlines())
    assert (event["event"], event["name"]) == ("uncached", "upper")
    assert "stream" in event["causes"][0]
