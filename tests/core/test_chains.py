"""A function with state resumes and grows, and leaves the state as an uncached run does."""

import asyncio
import collections
import random

import numpy as np
import pytest

import fingerprint as fp
from support import Tally, cli

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


class Server(Tally):
    failing = None

    def __call__(self, text):
        if text == self.failing:
            raise ConnectionError(text)
        super().__call__()


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path / "server")


# Each makes a function, and a way to see its state.


def duplicates(ask):
    seen = set()

    def is_new(text):
        was_new = text not in seen
        seen.add(text)  # before the request, which may then fail
        ask(text)
        return was_new

    return is_new, lambda: sorted(seen)


def vocabulary(ask):
    ids, words = {}, []

    def encode(text):
        ask(text)
        if text not in ids:
            ids[text] = len(words)
            words.append(text)
        return ids[text]

    return encode, lambda: (ids, words)


def budget(ask):
    spent = {"tokens": 0}

    def spend(text):
        ask(text)
        spent["tokens"] += len(text)
        return spent["tokens"] > 3

    return spend, lambda: spent


def window(ask):
    before = collections.deque(maxlen=2)

    def context(text):
        ask(text)
        found = "".join(before)
        before.append(text)
        return found

    return context, lambda: list(before)


def coming_round(ask):
    turns = collections.deque("xy")

    def alternate(text):
        ask(text)
        turns.rotate()
        return turns[0]

    return alternate, lambda: list(turns)


def drawing(ask):
    generator = random.Random(0)
    return lambda text: ask(text) or generator.random(), generator.getstate


def late(ask):
    blocked = set()

    def passes(text):
        ask(text)
        blocked.update({"b"} if text == "c" else ())
        return text not in blocked

    return passes, lambda: blocked


MAKERS = [duplicates, vocabulary, budget, window, coming_round, drawing, late]


def lazily(function, items, **options):
    return list(fp.imap(function, items, **options))


def computed(mapped, make, items, server, **options):
    """How many items were computed, for the results and the state of an uncached run."""
    plain, expected = make(lambda text: None)
    function, state = make(server)
    before = server.count
    assert mapped(function, items, **options) == list(map(plain, items))
    assert state() == expected()
    return server.count - before


@pytest.mark.parametrize("mapped", [fp.map, lazily])
@pytest.mark.parametrize("make", MAKERS)
def test_it_resumes_and_grows(make, mapped, server):
    server.failing = "d"
    with pytest.raises(ConnectionError):
        computed(mapped, make, "abacdb", server)
    server.failing = None
    assert computed(mapped, make, "abacdb", server) == 2
    assert computed(mapped, make, "abacdbea", server) == 2
    assert computed(mapped, make, "abacd", server) == 0
    assert computed(mapped, make, "abacx", server) == 1


@pytest.mark.parametrize("make", MAKERS)
def test_any_edit_gives_the_uncached_results(make, server):
    rng, items = random.Random(0), list("abcab")
    for _ in range(12):
        at = rng.randrange(len(items) + 1)
        items[at : at + rng.randrange(2)] = rng.choices("abcd", k=rng.randrange(3))
        computed(rng.choice([fp.map, lazily]), make, items, server)


def test_many_quick_items_share_links(server):
    items = [str(n % 700) for n in range(3000)]
    assert computed(fp.map, duplicates, items, server) == 3000
    assert computed(fp.map, duplicates, [*items, "new"], server) == 1


def test_batches_with_a_carry(server):
    def run(mapped, items):
        carry = []

        def pack(batch):
            server("")
            carry.extend(batch)
            found = [carry[:3]] * len(batch)
            del carry[:3]
            return found

        return mapped(pack, items, batch_size=4), carry

    def plain(function, items, batch_size):
        starts = range(0, len(items), batch_size)
        return [each for at in starts for each in function(list(items[at : at + batch_size]))]

    expected = run(plain, range(14))
    run(fp.map, range(10))
    before = server.count
    assert run(fp.map, range(14)) == expected
    assert server.count - before == 2


def test_async_items_make_a_link_where_none_is_running(server):
    def run(items):
        seen = set()

        async def is_new(text):
            was_new = text not in seen
            seen.add(text)
            await asyncio.sleep(0.001)
            server(text)
            return was_new

        return fp.map(is_new, items), sorted(seen)

    run("aba")
    assert run("abacb") == ([True, True, False, True, False], ["a", "b", "c"])
    assert server.count == 5


def test_one_notice_names_the_variable_and_its_hint_works(server, capsys):
    class Labeller:
        last = ""

        def __call__(self, text):
            self.last, _ = text, self.last
            return server(text) or text.upper()

    fp.map(Labeller(), "abc")
    fp.map(Labeller(), "abcd")
    (line,) = capsys.readouterr().err.splitlines()
    assert "only in order: it changes" in line and "last" in line and "add stateless=True" in line
    assert "only in order" in cli("cache", "why").stdout
    assert fp.map(Labeller(), "xdcba", stateless=True) == list("XDCBA")
    assert server.count == 5
    fp.map(Labeller(), "x")  # what was made on the user's word serves nobody else
    assert server.count == 6


def test_with_stateless_a_used_function_keeps_its_items(server):
    def make():
        last = [""]
        return lambda text: last.__setitem__(0, text) or server(text) or text

    for _ in range(2):
        function = make()
        assert [fp.map(function, items, stateless=True) for items in ("ab", "cd")] == [
            ["a", "b"],
            ["c", "d"],
        ]
    assert server.count == 4


def test_state_that_cannot_be_repeated_has_every_item_computed(server):
    def make():
        total = np.zeros(10_000)

        def add(n):
            server("")
            np.add(total, n, out=total)
            return total.item(0)

        return add

    with pytest.warns(
        fp.CacheWarning, match="not reusing the items of add: .*total.*stateless=True"
    ):
        assert fp.map(make(), [1, 2]) == [1, 3]
    assert fp.map(make(), [1, 2, 3]) == [1, 3, 6]
    assert server.count == 5


def test_a_refused_item_is_asked_again_in_a_chain(server):
    options = {"keep": lambda is_new: is_new}
    assert computed(fp.map, duplicates, "abac", server, **options) == 4
    assert computed(fp.map, duplicates, "abac", server, **options) == 1


@pytest.mark.parametrize("options", [{}, {"batch_size": 2, "rowwise": True}])
def test_additions_are_repeated_in_order_and_keep_no_item_from_reuse(options, server):
    def run(items):
        sizes = []

        def one(text):
            server(text)
            sizes.append(len(text))
            return text

        fp.map((lambda texts: list(map(one, texts))) if options else one, items, **options)
        assert sizes == list(map(len, items))

    run(["a", "bb", "ccc", "dddd"])
    run(["eeeee", "ccc", "dddd", "ffffff", "a", "bb"])
    assert server.count == 6


def test_a_shard_needs_items_that_can_run_in_any_order(server):
    with pytest.raises(ValueError, match=r"shard= needs.*seen"):
        fp.map(duplicates(server)[0], "abcd", shard=(1, 2))
