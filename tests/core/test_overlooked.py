"""Write-only counts, memos and lazy loads cost no miss, in any order and for any function."""

import textwrap
from unittest import mock

from fingerprint.calls.call import Call
from support import assert_as_uncached, cases, run_program

# Each defines `first` and `second`, which take a word.
HARMLESS = {
    "counts": """
        calls, seconds, log, stats = 3, 0.0, ["start"], {"a": 0, "b": 0, "c": 0}
        def work(word, done=[]):
            global calls, seconds
            calls += 1
            seconds = seconds + 0.5
            log.append(word), done.append(word)
            stats[word] += 1
            return word
        first, second = fp.cached(work), fp.cached(lambda word: work(word) * 2)
    """,
    "counts on an object, a class and a function": """
        class Client:
            made = 0
            def __init__(self): self.calls = 0
            def ask(self, word):
                self.calls += 1
                Client.made += 1
                return word
        def helper(): helper.calls += 1
        client, helper.calls = Client(), 0
        first = fp.cached(client.ask)
        second = fp.cached(lambda word: (helper(), client.ask(word)))
    """,
    "a count on an argument": """
        import dataclasses, functools
        @dataclasses.dataclass
        class Model:
            calls: int = 0
            def embed(self, word):
                self.calls += 1
                return word
        embed = fp.cached(lambda model, word: model.embed(word))
        first = second = functools.partial(embed, Model())
    """,
    "a mock": """
        from unittest import mock
        client = mock.Mock(return_value=1)
        first, second = fp.cached(lambda word: client(word)), fp.cached(lambda word: client(word, 2))
    """,
    "a memo in a helper": """
        memo = {}
        def stem(word):
            if word not in memo: memo[word] = [word.upper()]
            return memo[word]
        first, second = fp.cached(stem), fp.cached(lambda word: stem(word) + stem("z"))
    """,
    "a memo on an instance": """
        class Stemmer:
            def __init__(self): self.memo, self.suffix = {}, "s"
            def stem(self, word, times):
                key = (word, times)
                if key in self.memo: return self.memo[key]
                value = word + self.suffix * times
                self.memo[key] = value
                return value
            @fp.cached
            def once(self, word): return self.stem(word, 1)
            @fp.cached
            def twice(self, word): return self.stem(word, 2)
        stemmer = Stemmer()
        first, second = stemmer.once, stemmer.twice
    """,
    "a memo by a field": """
        memo = {}
        def size(row):
            if row["text"] not in memo: memo[row["text"]] = len(row["text"])
            return memo[row["text"]]
        first = second = fp.cached(lambda word: size({"text": word}))
    """,
    "a load onto the function itself": """
        def score(word):
            if not hasattr(score, "table"): score.table = {"a": 1}
            return score.table.get(word)
        first, second = fp.cached(score), fp.cached(lambda word: [score(word)])
    """,
    "a memo in a default": """
        def size(word, memo={}): return memo.setdefault(word, len(word))
        first, second = fp.cached(size), fp.cached(size)
    """,
    "a connection": """
        import sqlite3
        class Database:
            db = None
            def connect(self):
                if self.db is None: self.db = sqlite3.connect(":memory:")
                return self.db
            @fp.cached
            def upper(self, word): return self.connect().execute("select upper(?)", [word]).fetchone()
            @fp.cached
            def size(self, word): return self.connect().execute("select length(?)", [word]).fetchone()
        database = Database()
        first, second = database.upper, database.size
    """,
    "a load under a lock, of an attribute that is absent": """
        import threading
        lock = threading.Lock()
        class Model:
            def score(self, word):
                if not hasattr(self, "weights"):
                    with lock:
                        if not hasattr(self, "weights"): self.weights = {"a": 1}
                return self.weights.get(word)
        model = Model()
        first, second = fp.cached(model.score), fp.cached(lambda word: [model.score(word)])
    """,
    "two things loaded by a helper": """
        table = scale = None
        def load():
            global table, scale
            table, scale = {"a": 1}, 2
        def score(word):
            if table is None: load()
            return table.get(word, 0) * scale
        first, second = fp.cached(score), fp.cached(lambda word: -score(word))
    """,
    "a load with a flag": """
        ready, table = False, None
        def score(word):
            global ready, table
            if not ready:
                table = {"a": 1}
                ready = True
            return table.get(word)
        first, second = fp.cached(score), fp.cached(lambda word: [score(word)])
    """,
    "the same load written twice": """
        table = None
        @fp.cached
        def first(word):
            global table
            table = table or {"a": 1}
            return table.get(word)
        @fp.cached
        def second(word):
            global table
            table = table or {"a": 1}
            return word in table
    """,
    "a cached_property": """
        import functools
        class Model:
            @functools.cached_property
            def weights(self): return {"a": 1}
            @fp.cached
            def score(self, word): return self.weights.get(word)
        model, known = Model(), fp.cached(lambda model, word: word in model.weights)
        first, second = model.score, functools.partial(known, model)
    """,
    "an lru_cache": """
        import functools
        table = functools.cache(lambda: {"a": 1})
        upper = functools.lru_cache(lambda word: word.upper())
        upper(<<"x" ~ "y">>)
        first, second = fp.cached(lambda w: table().get(upper(w))), fp.cached(lambda w: len(table()))
    """,
    "a count under a version": """
        calls, memo = [], {}
        @fp.cached(version=1)
        def first(word):
            calls.append(word)
            return memo.setdefault(word, word * 2)
        second = fp.cached(lambda word: first(word))
    """,
}
CALLS = """
        for word in <<"abab" ~ "ba">>:
            show(<<first(word), second(word) ~ second(word), first(word)>>)
"""


@cases(HARMLESS)
def test_each_call_is_computed_once(program):
    first, second = assert_as_uncached(program + CALLS)
    assert first.misses <= 4
    assert (second.misses, first.warnings, second.warnings) == (0, [], [])


@cases(HARMLESS)
def test_a_partly_warm_run_computes_only_what_is_new(program):
    run_program(program + "\n        show(first('a'), first('b'))")
    calls = "\n        show(first('a'), first('c'), first('b'), first('c'))"
    run = run_program(program + calls)
    assert (run.printed, run.misses) == (run_program(program + calls, cached=False).printed, 1)


def test_a_write_only_count_stands_still_on_a_hit():
    program = """
        calls = []
        step = fp.cached(lambda n: calls.append(n))
        step(1), step(1), step(2)
        show(calls)
    """
    assert [run_program(program).printed for _ in range(2)] == [["([1, 2],)"], ["([],)"]]


def test_a_count_is_overlooked_only_for_code_that_cannot_read_it():
    program = """
        calls = []
        add, size = fp.cached(lambda n: calls.append(n)), fp.cached(lambda: len(calls))
        show(add(1), size(), add(2), size())
    """
    assert run_program(program).printed == ["(None, 1, None, 2)"]


@cases(HARMLESS)
def test_entries_from_before_records_are_still_served(program):
    assert accepts_old_entries(program)


def test_they_are_not_served_to_code_that_writes_other_state():
    bodies = ("ids.setdefault(word, len(ids))", "rng.random()", "filled[word]")
    for body in (*bodies, "operator.setitem(ids, word, 1)"):
        assert not accepts_old_entries(f"""
            import collections, operator, random
            ids, rng, filled = {{}}, random.Random(0), collections.defaultdict(list)
            @fp.cached
            def first(word): {body}
        """)


def test_they_are_served_to_a_method_whose_class_has_a_rule():
    assert accepts_old_entries("""
        class Index:
            def __init__(self): self.name, self.words = "a", []
            def add(self, word): self.words.append(word)
            @fp.cached
            def find(self, word): return self.name + word
        fp.register(Index)(lambda index: index.name)
        first = Index().find
    """)


def accepts_old_entries(program):
    answers, enter = [], Call.running

    def running(call):
        answers.append(not call.may_change_state)
        return enter(call)

    with mock.patch.object(Call, "running", running):
        run_program(textwrap.dedent(program) + "\nfirst('a')")
    return answers == [True]
