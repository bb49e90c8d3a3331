"""A hit leaves the program as the call would have, or the result is not stored."""

import pytest

from support import assert_as_uncached, cases, run_program

REPLAYED = {
    "a vocabulary": """
        vocab = {}
        @fp.cached
        def encode(text): return [vocab.setdefault(word, len(vocab)) for word in text]
        show(encode("ab"), encode("cb"), encode("ab"), vocab)
    """,
    "rows seen": """
        seen = set()
        dedupe = fp.cached(lambda rows: [seen.add(row) or row for row in rows if row not in seen])
        show(dedupe("aba"), dedupe("bc"), sorted(seen))
    """,
    "a count that is returned": """
        calls = {"n": 0}
        @fp.cached
        def step(text):
            calls["n"] += 1
            return text, calls["n"]
        show([step(text) for text in "abab"], calls)
    """,
    "word counts": """
        import collections
        counts, ids = collections.Counter(), collections.defaultdict(int)
        @fp.cached
        def count(text):
            for word in text: counts[word] += 1
            return [ids[word] for word in text]
        show(count("aab"), count("b"), counts, ids)
    """,
    "an ordered dict and a deque": """
        import collections
        recent, window = collections.OrderedDict(a=1, b=2), collections.deque([0], maxlen=2)
        @fp.cached
        def use(key):
            recent[key] = 0
            recent.move_to_end(key)
            window.append(key)
            return list(window)
        show(use("a"), use("c"), recent, window)
    """,
    "items removed and reordered": """
        queue, table = [3, 1, 2], {"a": 1, "b": 2}
        @fp.cached
        def take():
            queue.sort()
            table["a"] = table.pop("a")
            return queue.pop()
        show(take(), take(), queue, table)
    """,
    "generators": """
        import random, numpy as np
        a, b, c = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)
        draw = fp.cached(lambda rng: (a.gauss(), b.random(), rng.normal()))
        show([draw(c) for _ in range(3)], a.gauss(), b.random(), c.normal())
    """,
    "a global generator that the call seeds": """
        import random
        @fp.cached
        def split(seed):
            random.seed(seed)
            return random.random()
        random.seed()
        show(split(1), random.random())
    """,
    "variables that are only assigned": """
        class Centre:
            __slots__ = ("mean",)
            @fp.cached
            def fit(self, rows):
                global fitted
                self.mean = fitted = sum(rows) / len(rows)
        centre = Centre()
        centre.fit([1, 3])
        show(centre.mean, fitted)
    """,
    "a closure, a class and a deleted attribute": """
        def make():
            total = 0
            @fp.cached
            def add(box, n):
                nonlocal total
                total += n
                Box.last = total
                del box.old
                box.new = total
                return total
            return add
        class Box:
            def __init__(self): self.old = 1
        add, boxes = make(), [Box(), Box()]
        show([add(box, 2) for box in boxes], Box.last, list(map(vars, boxes)))
    """,
    "a result that is also written": """
        class Index:
            def __init__(self): self.docs = []
            @fp.cached
            def add(self, text):
                self.docs.append(doc := text.split())
                return self, doc
        index = Index()
        same, doc = index.add("a b")
        show(same is index, doc is index.docs[0], index.docs)
    """,
    "a result that holds part of an argument": """
        rows = [{"n": n} for n in range(<<3 ~ 3>>)]
        odd = fp.cached(lambda rows: [row for row in rows if row["n"] % 2])(rows)
        odd[0]["n"] = "changed"
        show(rows)
    """,
    "rows of a long list": """
        rows = [{"n": n, "tags": []} for n in range(300)]
        tags = rows[5]["tags"]
        @fp.cached
        def tag(rows):
            for row in rows:
                row["tags"].append(row["n"])
            return rows[5]
        show(tag(rows) is rows[5], tags, rows[-1])
    """,
    "a buffer that is handed over": """
        buffer = [0]
        @fp.cached
        def flush(n):
            global buffer
            buffer.append(n)
            full, buffer = buffer, []
            return full
        first = buffer
        show(flush(1) is first, first, flush(2), buffer)
    """,
    "an output argument": """
        collect = fp.cached(lambda n, out: out.append(n))
        out = []
        collect(1, out), collect(1, out)
        show(out)
    """,
    "a function that only sets up": """
        table = None
        @fp.cached
        def setup():
            global table
            if table is None: table = {1: 2}
        setup()
        show(table[1])
    """,
    "a load that other code counts on": """
        table = None
        @fp.cached
        def size():
            global table
            if table is None: table = {1: 2}
            return len(table)
        def look_up(key): return table[key]
        show(size(), look_up(1))
    """,
    "children of a generator": """
        import numpy as np
        rng, child = np.random.default_rng(0), fp.cached(lambda rng: rng.spawn(1)[0].random())
        show(child(rng), child(rng), rng.spawn(1)[0].random())
    """,
    "words counted in a plain dict": """
        counts = {}
        @fp.cached
        def count(text):
            for word in text: counts[word] = counts.get(word, 0) + 1
        show(count("aab"), counts)
    """,
    "sums that another method uses": """
        class Centre:
            def __init__(self): self.n, self.total = 0, 0.0
            @fp.cached
            def fit(self, rows):
                for row in rows:
                    self.n += 1
                    self.total += row
            def apply(self, row): return row - self.total / self.n
        centre = Centre()
        show(centre.fit([1, 3]), centre.apply(4))
    """,
    "a log that another cached function reads": """
        errors = []
        note, report = fp.cached(lambda n: errors.append(n)), fp.cached(lambda: list(errors))
        show(note(1), note(1), report())
    """,
    "a sum that becomes an array": """
        import numpy as np
        total = 0
        @fp.cached
        def add(rows):
            global total
            total += rows
        show(add(np.ones(2)), total)
    """,
    "an argument's attributes": """
        import dataclasses
        @dataclasses.dataclass
        class Doc:
            tokens: list
            score: float = 1.0
            language: str | None = None
        @fp.cached
        def prepare(doc):
            doc.tokens.append("a")
            doc.score += 0.5
            if doc.language is None: doc.language = "en"
        show(prepare(doc := Doc([])), doc)
    """,
    "an object that becomes another on first use": """
        class Corpus:
            def words(self): return self.found
        class Lazy:
            def __getattr__(self, name):
                self.__dict__, self.__class__ = {"found": ["a"]}, Corpus
                return getattr(self, name)
        corpus = Lazy()
        known = fp.cached(lambda word: word in corpus.words())
        show(known("a"), known("b"), type(corpus).__name__, vars(corpus))
    """,
    "a constructor": """
        class Vocab:
            @fp.cached
            def __init__(self, text): self.words, self.size = sorted(text), 0
        show(vars(Vocab("ba")))
    """,
    "a singleton": """
        class Ids:
            instance = None
            def __new__(cls):
                if cls.instance is None:
                    cls.instance = object.__new__(cls)
                    cls.instance.known = {}
                return cls.instance
        @fp.cached
        def number(word):
            known = Ids().known
            return known.setdefault(word, len(known))
        show(number("a"), number("b"))
    """,
    "a nested call": """
        ids = {}
        inner = fp.cached(lambda word: ids.setdefault(word, len(ids)))
        outer = fp.cached(lambda text: [inner(word) for word in text])
        show(inner("b"), outer("ab"), outer("ca"), ids)
    """,
    "a version": """
        ids = {}
        @fp.cached(version=1)
        def number(word):
            global last
            last = word
            return <<ids.setdefault(word, len(ids)) ~ [ids.setdefault(word, len(ids))][0]>>
        show(number("a"), number("b"), ids, last)
    """,
    "tasks that never wait": """
        import asyncio
        ids = {}
        @fp.cached
        async def number(word): return ids.setdefault(word, len(ids))
        async def main(): return await asyncio.gather(*map(number, "abcab"))
        show(asyncio.run(main()), ids)
    """,
}

RIGHT = {
    "a generator that is seeded as it was before": """
        import random
        @fp.cached
        def split(name):
            random.seed(0)
            return name, random.random()
        random.seed()
        show(<<split("a"), ~>> split("b"), random.random())
    """,
    "a value that was there already": """
        class Job:
            state = <<"done" ~ "new">>
            @fp.cached
            def run(self): self.state = "done"
        job = Job()
        job.state = job.state
        job.run()
        show(job.state)
    """,
    "one list or two equal ones": """
        grow = fp.cached(lambda a, b: (a.append(1), len(b)))
        a = []
        show(grow(a, <<a ~ []>>), a)
    """,
    "two equal lists or one": """
        grow = fp.cached(lambda a, b: (a.append(1), len(b)))
        a = []
        show(grow(a, <<[] ~ a>>), a)
    """,
    "a log with another name": """
        log = also = []
        step = fp.cached(lambda n: (log.append(n), len(also)))
        show(step(1), step(1), <<step(2), ~>> log)
    """,
    "a count on an object that is passed on": """
        import json, types
        stats = types.SimpleNamespace(calls=0)
        @fp.cached
        def step():
            stats.calls += 1
            return str(stats)
        show(step(), step())
    """,
    "a memo under a key that loses something": """
        memo = {}
        first = fp.cached(lambda word: memo.setdefault(word.lower(), word))
        show(<<first("A"), ~>> first("a"))
    """,
    "a memo by one field, of another": """
        memo = {}
        first = fp.cached(lambda row: memo.setdefault(row["text"], row["id"]))
        show(<<first({"text": "a", "id": 1}), ~>> first({"text": "a", "id": 2}))
    """,
    "a memo that instances share": """
        class Scaler:
            memo = {}
            def __init__(self, by): self.by = by
            @fp.cached
            def scale(self, n): return self.memo.setdefault(n, n * self.by)
        show(<<Scaler(2).scale(1), ~>> Scaler(3).scale(1))
    """,
    "a memo that is out of date": """
        memo, SCALE = {}, <<1 ~ 5>>
        scale = fp.cached(lambda n: memo.setdefault(n, n * SCALE))
        show(scale(1))
        SCALE = 5
        show(scale(1))
    """,
    "a loaded object that learns": """
        class Vocab:
            def __init__(self): self.words = []
            def add(self, word):
                self.words.append(word)
                return len(self.words)
        vocab = None
        @fp.cached
        def add(word):
            global vocab
            if vocab is None: vocab = Vocab()
            return vocab.add(word)
        show([add(word) for word in <<"aab" ~ "ba">>])
    """,
    "a loaded object that a library's method fills": """
        import io
        text = None
        @fp.cached
        def add(word):
            global text
            if text is None: text = io.StringIO()
            text.write(word)
            return text.getvalue()
        show([add(word) for word in <<"aab" ~ "ab">>])
    """,
    "a loaded object that changes unseen": """
        import array
        numbers = None
        @fp.cached
        def add(n):
            global numbers
            if numbers is None: numbers = array.array("i")
            return numbers.fromlist([n]), len(numbers)
        show(add(1), add(2))
    """,
    "a log that the call around reads": """
        def make():
            errors = []
            parse = fp.cached(lambda n: errors.append(n))
            return parse, fp.cached(lambda rows: (list(map(parse, rows)), list(errors)))
        make()[0](1)
        show(make()[1](<<[1, 1] ~ [1, 2]>>))
    """,
    "an lru_cache that hands out ids": """
        import functools
        words = []
        number = functools.cache(lambda word: words.append(word) or len(words))
        encode = fp.cached(lambda text: list(map(number, text)))
        show(encode("ab"), encode(<<"bc" ~ "bd">>), words)
    """,
    "a load from what the call has just set": """
        class Centre:
            mean = None
            def get(self):
                if self.mean is None: self.mean = sum(self.rows)
                return self.mean
        @fp.cached
        def centred(centre, rows):
            centre.rows = rows
            return centre.get()
        centre = Centre()
        show(centred(centre, [1]), centred(centre, [<<5 ~ 6>>]))
    """,
    "two ways to load one variable": """
        model = None
        @fp.cached
        def first():
            global model
            if model is None: model = "first"
            return model
        @fp.cached
        def second(n):
            global model
            if model is None: model = "second"
            return model
        show(first(), second(<<1 ~ 2>>))
    """,
    "an lru_cache whose value was changed": """
        import functools, types
        settings = functools.lru_cache(lambda: types.SimpleNamespace(limit=9))
        <<~ settings().limit = 2>>
        cut = fp.cached(lambda text: text[: settings().limit])
        show(cut("abcdef"))
        settings().limit = 1
        show(cut("abcdef"))
    """,
    "two lru_caches of one name": """
        import functools
        def make(): return functools.cache(lambda: ["a"])
        first, second = make(), make()
        first().extend(<<"" ~ "b">>)
        second()
        show(fp.cached(lambda: len(first()) + len(second()))())
    """,
    "a memo of random names": """
        import uuid
        names = {}
        @fp.cached
        def rename(user, document):
            if user not in names: names[user] = user + uuid.uuid4().hex
            return names[user]
        show(rename("ann", 1) == rename("ann", <<2 ~ 3>>))
    """,
    "an lru_cache that collects": """
        import functools
        @functools.cache
        def registry(): return []
        add = fp.cached(lambda n: (registry().append(n), len(registry())))
        show(add(1), add(1), <<~ add(2),>> registry())
    """,
    "a mock with a script": """
        from unittest import mock
        client = mock.Mock(side_effect=[1, 2, 3])
        ask = fp.cached(lambda: client())
        show(ask(), ask(), ask())
    """,
    "tasks that overlap": """
        import asyncio
        order = []
        @fp.cached
        async def step(n):
            order.append(n)
            await asyncio.sleep(0)
            return len(order)
        async def main(): return await asyncio.gather(*map(step, range(<<3 ~ 1>>)))
        show(asyncio.run(main()), order)
    """,
}

REFUSED = {
    "weights trained in place": (
        """
        import numpy as np
        weights = np.zeros(10_000)
        train = fp.cached(lambda n: weights.__iadd__(n).sum())
        show(train(1), train(1), weights)
        """,
        'ignore=["weights"]',
    ),
    "an array on an argument": (
        """
        import numpy as np, types
        add = fp.cached(lambda job: job.totals.sums.__iadd__(1).sum())
        show(add(types.SimpleNamespace(totals=types.SimpleNamespace(sums=np.zeros(1)))))
        """,
        'ignore=["job.totals.sums"]',
    ),
    "an iterator": (
        """
        rows = iter([1, 2, 3])
        take = fp.cached(lambda: next(rows))
        show(take(), take(), next(rows))
        """,
        'ignore=["rows"]',
    ),
    "an array that was changed and replaced": (
        """
        import numpy as np
        total = kept = np.zeros(10_000)
        @fp.cached
        def step():
            global total
            total[0] = 1
            total = np.ones(2)
        show(step(), kept, total)
        """,
        "total",
    ),
    "a value that cannot be pickled": (
        """
        class Reader:
            @fp.cached
            def open(self, text): self.lines = (line for line in text)
        reader = Reader()
        reader.open("ab")
        show(list(reader.lines))
        """,
        'ignore=["self.lines"]',
    ),
}


@cases(REPLAYED)
def test_a_rerun_hits_and_leaves_the_same_state(program):
    first, second = assert_as_uncached(program)
    assert (second.misses, first.warnings, second.warnings) == (0, [], [])


@cases(RIGHT)
def test_a_look_alike_gives_what_it_gives_uncached(program):
    assert_as_uncached(program)


@pytest.mark.parametrize(("program", "advice"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_replayed_is_not_stored_and_warns_once(program, advice):
    first, second = assert_as_uncached(program)
    assert (len(first.warnings), second.misses) == (1, first.misses)
    assert advice in first.warnings[0]


def test_an_argument_that_is_changed_and_returned_comes_back_as_a_copy():
    program = """
        import numpy as np
        double = fp.cached(lambda rows: rows.__imul__(2))
        show(double(np.ones(2)), double(np.ones(3)))
    """
    first, second = assert_as_uncached(program)
    assert second.misses == 0
    for run in (first, second):
        assert len(run.warnings) == 1
        assert "A hit returns a copy" in run.warnings[0]


@pytest.mark.parametrize(
    ("imports", "draw", "library"),
    [
        ("import random", "random.random()", "random"),
        ("from random import choice", "choice('abc')", "random"),
        ("import numpy as np, numpy.random", "np.random.rand()", "numpy"),
    ],
)
def test_an_unseeded_draw_is_stored_with_a_warning_on_every_run(imports, draw, library):
    program = f"{imports}\ndraw = fp.cached(lambda n: {draw})\nshow(draw(1), draw(2))"
    first, second = run_program(program), run_program(program)
    assert (second.printed, second.misses) == (first.printed, 0)
    for run in (first, second):
        assert len(run.warnings) == 1
        assert f"global generator of {library}" in run.warnings[0]


def test_a_container_that_only_grew_is_stored_by_what_was_added(store):
    run_program("seen = set(range(100_000))\nshow(fp.cached(lambda n: seen.add(n))(-1))")
    assert sum(file.stat().st_size for file in store.rglob("*.entry")) < 20_000
