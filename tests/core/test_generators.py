"""A cached generator gives its consumer what the uncached one would."""

import asyncio
import inspect
import itertools
import pickle
import threading
import time
import tracemalloc

import cloudpickle
import pytest
from reruns import compare

import fingerprint as fp
from fingerprint.calls import streams
from support import python, write

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def blocks(count, size=10):
    for n in range(count):
        yield n, bytes(size)
    return "done"


def take(generator):
    items = []
    try:
        while True:
            items.append(next(generator))
    except StopIteration as stop:
        return items, stop.value


@pytest.mark.parametrize(("count", "size"), [(0, 1), (3, 1), (100, 10_000)])
def test_items_and_the_return_value_are_stored(store, count, size):
    job = fp.cached(blocks)
    assert job.why(count, size)
    assert take(job(count, size)) == take(blocks(count, size))
    assert not job.why(count, size)
    assert take(job(count, size)) == take(blocks(count, size))
    assert (job.clear(), [path for path in store.rglob("*.arrow")]) == (1, [])


@pytest.mark.parametrize("decorate", [fp.cached, fp.cache_key])
def test_it_stays_a_generator_function_and_can_travel(decorate):
    @decorate
    def numbers(n):
        yield from range(n)

    assert inspect.isgeneratorfunction(numbers) and numbers.key(1) != numbers.key(2)
    assert list(pickle.loads(cloudpickle.dumps(numbers))(2)) == list(numbers(2)) == [0, 1]


def test_a_generator_that_is_left_or_fails_leaves_nothing(store):
    @fp.cached
    def failing():
        yield from blocks(100, 10_000)
        raise ConnectionError

    next(itertools.islice(fp.cached(blocks)(100, 10_000), 90, None))
    with pytest.raises(ConnectionError):
        list(failing())
    assert [path for path in store.rglob("fn-*") if path.is_file()] == []
    assert list(store.rglob("*.entry")) == []


def test_memory_stays_bounded():
    job = fp.cached(blocks)
    list(job(1))
    for _ in range(2):
        tracemalloc.start()
        count = sum(1 for _ in job(400, 100_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 400 and peak < 10_000_000


def test_no_lock_is_held_between_items():
    job, seen = fp.cached(blocks), []
    first = job(3)
    next(first)
    other = threading.Thread(target=lambda: seen.extend(job(3)), daemon=True)
    other.start()
    other.join(30)
    assert seen == list(blocks(3)) and list(first) == seen[1:]


def test_items_are_read_on_after_their_entry_is_removed():
    job = fp.cached(blocks)
    list(job(100, 10_000))
    reading = job(100, 10_000)
    next(reading)
    job.clear()
    assert len(list(reading)) == 99


REUSED = {
    "the consumer changes the items": """
        @fp.cached
        def rows():
            for n in range(2):
                row = {"n": n}
                yield row
        for row in rows():
            show(row)
            row["n"] = "spoiled"
        """,
    "the consumer reads, writes and draws": """
        import random
        random.seed(<<1 ~ 2>>)
        size = 3
        @fp.cached
        def numbers(): yield from range(size)
        for n in numbers():
            Path("out.txt").write_text(str(n))
            show(Path("unit.txt").read_text() * n, random.random())
        show(random.random())
## unit.txt
<<a ~ b>>""",
    "the generator seeds, and the consumer draws on from there": """
        import random
        @fp.cached
        def shuffled(rows):
            yield "first"
            random.seed(0)
            yield from random.sample(rows, 3)
        random.seed(<<1 ~ 2>>)
        show([(row, random.random()) for row in shuffled("abc")])
        """,
    "the items are the caller's own objects": """
        class Tag: pass
        @fp.cached
        def odd(rows): yield from ((row, Tag()) for row in rows if row["n"] % 2)
        rows = [{"n": n} for n in range(4)]
        show([(row is rows[row["n"]], type(tag) is Tag) for row, tag in odd(rows)])
        """,
    "a memo and a lazy load": """
        memo, model = {}, None
        def square(n):
            global model
            if model is None: model = [2]
            if n not in memo: memo[n] = n ** model[0]
            return memo[n]
        @fp.cached
        def squares(): yield from map(square, [1, 2, 1])
        show(list(squares()), list(squares()))
        """,
    "methods": """
        class Shard:
            size = 2
            @fp.cached
            def rows(self): yield from range(self.size)
            @fp.cached
            @classmethod
            def names(cls): yield cls.__name__
        show(list(Shard().rows()), list(Shard.names()))
        """,
    "async": """
        import asyncio
        @fp.cached
        async def numbers(n):
            for i in range(n):
                await asyncio.sleep(0)
                yield i
        async def take(n): return [Path("unit.txt").read_text() * i async for i in numbers(n)]
        async def main(): return await asyncio.gather(take(2), take(3))
        show(asyncio.run(main()))
## unit.txt
<<a ~ b>>""",
}


def dedented(program):
    return program.replace("\n        ", "\n")


@pytest.mark.parametrize("program", REUSED.values(), ids=REUSED)
def test_it_is_reused(program):
    first, again = compare(dedented(program), (0, 1))
    assert first.misses and (first.warnings, again.warnings, again.misses) == ([], [], 0)


def test_a_count_of_calls_shows_that_it_is_reused():
    calls = 0

    @fp.cached
    def numbers():
        nonlocal calls
        calls += 1
        yield 1

    assert (list(numbers()), list(numbers()), calls) == ([1], [1], 1)


REFUSED = {
    "last changed": """
        last = None
        @fp.cached
        def numbers():
            global last
            for last in range(3): yield 0
        show([last for _ in numbers()])
        """,
    "busy changed": """
        busy = False
        @fp.cached
        def numbers():
            global busy
            busy = True
            yield 0
            busy = False
        show([busy for _ in numbers()])
        """,
    "adds to a count": """
        total = 0
        @fp.cached
        def numbers():
            global total
            for n in range(2, 5):
                total += n
                yield n
        show([total for _ in numbers()], total)
        """,
    "step changed": """
        step = 1
        @fp.cached
        def numbers():
            for n in range(3): yield n * step
        for n in numbers():
            show(n)
            step += 1
        """,
    "draws": """
        import random
        random.seed(0)
        @fp.cached
        def numbers():
            for _ in range(3): yield random.random()
        show([(n, random.random()) for n in numbers()])
        """,
    "sends": """
        @fp.cached
        def echo():
            yield (yield 1)
        running = echo()
        show(next(running), running.send(2), list(running))
        """,
    "one object again": """
        @fp.cached
        def rows():
            row = {}
            for row["n"] in range(2): yield row
        show(list(rows()))
        """,
    "changes or removes": """
        @fp.cached
        def paths():
            for n in range(2):
                Path("part.txt").write_text(str(n))
                yield "part.txt"
        show([Path(path).read_text() for path in paths()])
        """,
    "cannot be pickled": """
        @fp.cached
        def locks(): yield from (1, threading.Lock(), 2)
        show(len(list(locks())))
        """,
    "holds the function": """
        @fp.cached
        def readers():
            for n in range(2): yield lambda: n
        show([read() for read in list(readers())])
        """,
}


@pytest.mark.parametrize(("cause", "program"), REFUSED.items(), ids=REFUSED)
def test_it_runs_each_time_and_says_why(cause, program):
    first, _ = compare(program, (0, 0))
    assert len(first.warnings) == 1 and cause in first.warnings[0]


@pytest.mark.parametrize("steer", ["running.send(5)", "running.throw(KeyError)"])
def test_a_hit_that_is_steered_runs_the_generator(steer):
    _, steered = compare(
        f"""
        @fp.cached
        def echo():
            yield 0
            try: sent = yield 1
            except KeyError: sent = "caught"
            yield sent
        running = echo()
        show(next(running), next(running), <<next(running) ~ {steer}>>, list(running))
        """,
        (0, 1),
    )
    assert "after all" in steered.warnings[0]


@pytest.mark.parametrize("consume", ["list(lines())", "next(lines())"])
def test_a_call_around_it_hears_of_its_files(consume):
    program = f"""
        @fp.cached
        def lines(): yield from Path("in" + ".txt").read_text().split()
        @fp.cached
        def outer(n): return {consume}
        show(outer(0), list(lines()), outer(1))
## in.txt
<<a b ~ c d>>"""
    _, again, _ = compare(dedented(program))
    assert again.misses == 0


def test_a_list_of_the_same_version_is_not_taken_for_items():
    compare(
        """
        @fp.cached(version=1)
        def numbers(): <<return ~ yield from>> [1, 2, 3]
        show(list(numbers()))
        """,
        (0, 1, 0),
    )


def test_closing_reaches_the_generator(tally):
    @fp.cached
    async def ticks():
        try:
            yield 1
        finally:
            await asyncio.sleep(0.01)
            tally()

    async def main(held):
        asyncio.get_running_loop().set_exception_handler(lambda loop, error: held.append(error))
        held.append(ticks())
        await anext(held[0])

    asyncio.run(main(held := []))
    assert (len(held), tally.count, bool(ticks.why())) == (1, 1, True)


def counting(tally, **options):
    @fp.cached(**options)
    def numbers(n):
        tally()
        yield from range(n)

    return numbers


def test_keep_judges_each_item(tally):
    numbers = counting(tally, keep=lambda n: n < 2)
    assert [list(numbers(n)) for n in (2, 2, 3, 3)] == [[0, 1]] * 2 + [[0, 1, 2]] * 2
    assert tally.count == 3


def test_refresh_and_expiry(tally, monkeypatch):
    numbers = counting(tally, expires="1d")
    assert [list(numbers(1)), list(numbers.refresh(1)), list(numbers(1))] == [[0]] * 3
    assert tally.count == 2
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert (list(numbers(1)), tally.count) == ([0], 3)


def test_verifying_compares_the_items(monkeypatch):
    steady, clock = fp.cached(blocks), fp.cached(lambda: (yield time.perf_counter()))
    first = list(steady(3)), list(clock())
    monkeypatch.setenv("FINGERPRINT_VERIFY", "1")
    assert list(steady(3)) == first[0]
    with pytest.warns(fp.CacheWarning, match="differs"):
        assert list(clock()) != first[1]


@pytest.mark.parametrize("secret", ["", "ours"])
def test_damaged_items_are_never_served(store, monkeypatch, secret):
    monkeypatch.setenv("FINGERPRINT_SECRET", secret)
    job = fp.cached(blocks)
    expected = list(job(100, 10_000))
    (file,) = store.rglob("*.arrow")
    file.write_bytes(file.read_bytes()[:-5000] + b"x" * 5000)
    with pytest.warns(fp.CacheWarning, match="checksum"):
        assert list(job(100, 10_000)) == expected


def test_another_machine_reads_the_items_from_the_shared_store(tmp_path, monkeypatch, tally):
    numbers = counting(tally, store=(tmp_path / "shared").as_uri())
    monkeypatch.setenv("FINGERPRINT_SECRET", "ours")
    for machine in ("one", "two"):
        monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / machine))
        assert sum(numbers(20_000)) == sum(range(20_000))
    assert tally.count == 1


def test_dear_items_that_zip_leaves_unstored_are_named_and_the_hint_works(monkeypatch, capsys):
    monkeypatch.setattr(streams, "_WORTH_TELLING", 0)
    cached = fp.cached(blocks)
    assert len(list(zip("ab", cached(2), strict=False))) == 2
    assert "Wrap the call in list()" in capsys.readouterr().err and cached.why(2)
    for items in (list(cached(2)), cached(2)):
        assert len(list(zip("ab", items, strict=False))) == 2
    assert not capsys.readouterr().err and not cached.why(2)


def test_a_generator_that_is_open_at_exit_prints_no_error(here):
    write("""
        import fingerprint as fp
        @fp.cached
        def numbers():
            yield from (1, 2)
        items = numbers()
        print(next(items))
    """)
    for _ in range(2):
        done = python("main.py")
        assert (done.stdout, done.stderr) == ("1\n", "")
