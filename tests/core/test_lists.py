"""`fp.map` and `fp.imap` give what the builtin would, and compute only the items that are new."""

import asyncio
import contextlib
import dataclasses
import itertools
import random
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import fingerprint as fp
from support import python

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def lazily(function, items, **options):
    return list(fp.imap(function, items, **options))


both = pytest.mark.parametrize("mapped", [fp.map, lazily])


@pytest.fixture
def upper(tally):
    return lambda text: tally() or text.upper()


@both
def test_only_new_items_are_computed(mapped, upper, tally):
    for items, total in [("abc", 3), ("cxa", 4), ("aab", 5), (iter("xba"), 5), ("", 5)]:
        items, twin = itertools.tee(items) if not isinstance(items, str) else (items, items)
        assert mapped(upper, items) == [text.upper() for text in twin]
        assert tally.count == total


def test_the_two_forms_share_their_items_and_number_copies_alike():
    def sample(text):
        return random.SystemRandom().random()

    first = fp.map(sample, "aba")
    assert lazily(sample, "aaa")[:2] == first[::2]
    assert len(set(first)) == 3


def test_items_that_only_look_alike_stay_apart():
    items = [1, True, 1.0, "1", b"1", 0.0, -0.0, (1,), [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    for order in (items, items[::-1]):
        assert fp.map(repr, order) == list(map(repr, order))


@pytest.mark.parametrize("kind", [Path, str])
def test_a_file_counts_by_its_content(kind, here, tally):
    for text, total in [("one", 2), ("one", 2), ("two", 3)]:
        Path("a").write_text("same")
        Path("b").write_text(text)
        found = fp.map(lambda path: tally() or Path(path).read_text(), [kind("a"), kind("b")])
        assert (found, tally.count) == (["same", text], total)


@both
@pytest.mark.parametrize(("rowwise", "computed"), [(True, 1), (False, 4)])
def test_batches(mapped, rowwise, computed, tally):
    def embed(texts):
        return np.array([[tally() or len(text), 1] for text in texts], "float32")

    mapped(embed, ["a", "bb", "ccc"], batch_size=2, rowwise=rowwise)
    found = mapped(embed, ["new", "a", "bb", "ccc"], batch_size=2, rowwise=rowwise)
    assert np.stack(found)[:, 0].tolist() == [3, 1, 2, 3]
    assert tally.count == 3 + computed


def test_nothing_is_computed_ahead_and_a_loop_may_be_left(upper, tally):
    results = fp.imap(upper, map(str, itertools.count()))
    assert (next(results), next(results), tally.count) == ("0", "1", 2)
    assert fp.map(upper, "012") == ["0", "1", "2"]
    assert tally.count == 3


def test_a_loop_that_is_left_is_stored_when_the_process_ends(here):
    Path("main.py").write_text(
        "import itertools, fingerprint as fp\n"
        "results = fp.imap(lambda n: print(end='.') or n, itertools.count())\n"
        "print(sum(itertools.islice(results, 300)))"
    )
    assert [python("main.py").stdout.count(".") for _ in range(2)] == [300, 0]


def test_what_the_consumer_changes_takes_effect_at_the_next_item():
    def program(mapped):
        scale, table, weights = 1, {"shift": 0}, np.ones(1)
        found = []
        results = mapped(lambda x: x * scale * weights[0] + table["shift"], [1] * 8)
        for n, value in enumerate(results):
            found.append(value)
            scale += n == 1
            table["shift"] += n == 3
            weights += n == 5
        return found

    assert program(fp.imap) == program(fp.imap) == program(map)


def test_a_change_that_is_too_deep_to_see_at_once_is_reported_when_the_pass_ends():
    table = {n: n for n in range(100_000)}

    def look_up(n):
        return table[n]

    assert lazily(look_up, range(300)) == list(range(300))
    with pytest.warns(fp.CacheWarning, match="table changed some time before that could be"):
        for n, _ in enumerate(fp.imap(look_up, range(300))):
            if n == 150:
                table[151] = -5


def test_what_the_consumer_reads_and_draws_is_not_the_functions(here, upper, tally):
    for text in ("one", "two"):
        Path("other").write_text(text)
        for _ in fp.imap(upper, "abc"):
            Path("other").read_text()
            random.random()
    assert tally.count == 3


def test_an_iterator_may_depend_on_the_function():
    def walk(mapped):
        todo = [3]

        def numbers():
            while todo:
                yield todo.pop()

        return list(mapped(lambda n: todo.extend(range(n)) or n, numbers()))

    assert walk(fp.map) == walk(fp.map) == walk(map)


@dataclasses.dataclass
class Document:
    text: str


@both
def test_what_is_done_to_an_item_is_repeated(mapped, tally):
    def label(item):
        tally()
        fields = item if isinstance(item, dict) else vars(item)
        fields["size"] = len(fields.pop("text"))
        return item

    for _ in range(2):
        items = [{"text": "a"}, Document("bb")]
        found = mapped(label, items)
        assert (items[0], vars(items[1])) == ({"size": 1}, {"size": 2})
        assert all(result is item for result, item in zip(found, items, strict=True))
    assert tally.count == 2


def test_a_change_deep_in_an_item_is_never_skipped():
    def count(item):
        item["log"].append(1)
        return len(item["log"])

    with pytest.warns(fp.CacheWarning, match="inside an item"):
        for shared in ([], []):
            assert fp.map(count, [{"log": shared}] * 3) == [1, 2, 3]
            assert shared == [1, 1, 1]


@both
def test_an_async_function_runs_many_at_once_and_resumes(mapped, tally):
    class Service:
        running = most = 0
        failing = "d"

        def __fingerprint__(self):
            return "service"

        async def ask(self, text):
            self.running += 1
            self.most = max(self.most, self.running)
            await asyncio.sleep(0.01)
            self.running -= 1
            if text == self.failing:
                raise ConnectionError
            return tally() or text.upper()

    service = Service()

    async def ask(text):
        return await service.ask(text)

    with pytest.raises(ConnectionError) as caught:
        mapped(ask, "abcdef", concurrency=3, stateless=True)
    assert "failed at item 3" in caught.value.__notes__[0]
    service.failing = None
    assert mapped(ask, "abcdef", concurrency=3, stateless=True) == list("ABCDEF")
    assert (tally.count, service.most) == (6, 3)


def test_an_async_function_runs_inside_another_loop(tally):
    async def double(n):
        await asyncio.sleep(0)
        return tally() or 2 * n

    async def cell():
        return fp.map(double, range(3)), lazily(double, range(4))

    assert asyncio.run(cell()) == ([0, 2, 4], [0, 2, 4, 6])
    assert tally.count == 4


def test_an_item_that_goes_on_after_a_cancellation_is_not_stored():
    async def ask(text):
        try:
            asyncio.current_task().cancel()
            await asyncio.sleep(0)
        except:  # noqa: E722
            return "fallback", random.SystemRandom().random()

    assert fp.map(ask, "a") != fp.map(ask, "a")


@both
def test_executors(mapped, upper, tally):
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        texts = list(map(str, range(100)))
        assert mapped(upper, texts[:70], executor=threads) == texts[:70]
        assert mapped(lambda n: -n, range(5), executor=pool) == [0, -1, -2, -3, -4]
        assert mapped(upper, texts, executor=threads) == texts
    assert tally.count == 100


@both
def test_bad_input_names_the_item_and_loses_nothing(mapped, upper, tally):
    with pytest.raises(fp.UnhashableError) as caught:
        mapped(upper, ["a", "b", (text for text in "c")])
    assert "item 2" in caught.value.__notes__[0]
    assert (mapped(upper, "ab"), tally.count) == (["A", "B"], 2)

    with pytest.raises(ValueError, match="returned 2 results for 1 items") as caught:
        mapped(lambda texts: ["x", "y"], "abc", batch_size=2)
    assert re.search("failed at item 2.*2 items", " ".join(caught.value.__notes__))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("batch_size", 0), ("concurrency", "4"), ("rowwise", "no"), ("stateless", "yes")],
        *[("shard", (2, 2)), ("shard", 1), ("reuse", 5), ("store", 5), ("ignore", None)],
        *[("keep", 1), ("expires", "soon"), ("executor", 4), ("batch", 2)],
    ],
)
def test_a_bad_option_is_named_at_once(option, value):
    with pytest.raises((TypeError, ValueError), match=f"{option}="):
        fp.imap(str, "a", **{option: value})


def test_when_switched_off_it_stores_nothing(monkeypatch, store):
    async def twice(texts):
        return [text * 2 for text in texts]

    monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
    assert fp.map(twice, "abc", batch_size=2) == ["aa", "bb", "cc"]
    assert lazily(str.upper, "abc", shard=(1, 2)) == ["C"]
    assert not list(store.iterdir())


def test_a_star_import_leaves_the_builtin_alone():
    code = "from fingerprint import *; print(map)"
    assert "class 'map'" in python("-c", code).stdout


class Group:
    def __init__(self):
        self.members = []


@both
def test_a_result_holds_the_very_objects_of_the_key_and_of_its_item(mapped, tally):
    def program(mapped):
        groups, table = [Group(), Group()], {"rows": [[n] for n in range(300)]}
        items = [{"n": n, "meta": {"seen": False}} for n in range(3)]

        def place(item):
            tally()
            return groups[item["n"] % 2], table["rows"][item["n"]], [item["meta"]]

        for group, row, (meta,) in list(mapped(place, items)):
            group.members.append(row[0])
            row.append(0)
            meta["seen"] = True
        return [group.members for group in groups], table["rows"][:4], items

    assert program(mapped) == program(mapped) == program(map)
    assert tally.count == 6


@pytest.mark.parametrize("deep", [False, True])
def test_threads_that_edit_their_items_do_so_once(deep, tally):
    def label(item):
        tally()
        item["log"].append(1) if deep else item.update(log=[*item["log"], 1])

    items = [{"n": n, "log": []} for n in range(5)]
    refusal = pytest.warns(fp.CacheWarning) if deep else contextlib.nullcontext()
    with ThreadPoolExecutor(2) as pool, refusal:
        fp.map(label, items, executor=pool)
    assert ([item["log"] for item in items], tally.count) == ([[1]] * 5, 5)


def test_a_scratch_file_that_costs_items_is_named_and_the_hint_works(here, tally, capsys):
    def convert(text):
        tally()
        Path("scratch.txt").write_text(text)
        return Path("scratch.txt").read_text() * 2

    for _ in range(2):
        fp.map(convert, "abc")
    assert "add ignore=['./scratch.txt']" in capsys.readouterr().err
    fp.map(convert, "abc", ignore=["./scratch.txt"])
    before = tally.count
    assert fp.map(convert, "cba", ignore=["./scratch.txt"]) == ["cc", "bb", "aa"]
    assert tally.count == before


@both
def test_a_source_that_items_only_name_is_named_and_the_hint_works(mapped, here, tally, capsys):
    def run(texts, **options):
        Path("corpus.txt").write_text(texts)
        rows = [{"text": text, "source": "corpus.txt"} for text in texts]
        return mapped(lambda row: tally() or row["text"].upper(), rows, **options)

    run("ab")
    assert not capsys.readouterr().err
    assert (run("abc"), tally.count) == (["A", "B", "C"], 5)
    (hint,) = re.findall(r"add ignore=\['(.*)'\]", capsys.readouterr().err)
    assert (run("abcd", ignore=[hint]), tally.count) == (["A", "B", "C", "D"], 6)
    assert not capsys.readouterr().err


def test_items_whose_own_files_have_changed_get_no_notice(here, capsys):
    for text in ("old", "newer"):
        for name in "ab":
            Path(name).write_text(text)
        assert fp.map(lambda name: Path(name).read_text(), "ab") == [text, text]
    assert not capsys.readouterr().err


def test_items_that_were_found_but_did_not_fit_are_no_hit(caplog):
    caplog.set_level("INFO", "fingerprint")
    for seed in (0, 1, 1):
        random.seed(seed)
        fp.map(lambda n: n + random.random(), [1, 2])
    assert [message.split()[0] for message in caplog.messages] == ["miss", "miss", "hit"]


@both
def test_each_epoch_of_seeded_draws_is_reused(mapped, tally):
    def epochs(mapped, items):
        random.seed(0)
        augmented = [mapped(lambda n: tally() or n + random.random(), items) for _ in range(3)]
        return augmented, random.random()

    expected = epochs(lambda *arguments: list(map(*arguments)), [1, 2])
    assert (epochs(mapped, [1, 2]), tally.count) == (expected, 12)
    assert (epochs(mapped, [1, 2]), tally.count) == (expected, 12)


def test_an_item_that_is_edited_before_its_second_turn_is_named(capsys):
    def grow(row):
        row["text"] += "!"
        return row["text"]

    for _ in range(2):
        assert fp.map(grow, [{"text": "a"}] * 3) == ["a!", "a!!", "a!!!"]
        assert capsys.readouterr().err.count("Give it copies") == 1
