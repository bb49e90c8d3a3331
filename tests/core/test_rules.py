"""Users' rules, pins, inert objects and the errors for all else."""

import concurrent.futures
import contextvars
import gc
import logging
import socket
import sqlite3
import sys
import threading
import weakref

import pytest

import fingerprint as fp
from support import assert_differ, assert_same, cases

SAME = {
    "attribute that a rule leaves out": """
        import sqlite3
        class Client:
            def __init__(self): self.model, self.db = "a", sqlite3.connect(":memory:")
            def __fingerprint__(self): return self.model
            def ask(self): return self.db, self.n
        client = Client()
        client.n = <<1 ~ 2>>
        obj = lambda: client.ask()
    """,
    "attribute that pickling drops and nothing reads": """
        class Step:
            def __getstate__(self): return {"n": self.n}
        obj = Step()
        obj.n, obj.started = 1, <<1 ~ 2>>
    """,
    "connection that pickling drops": """
        import sqlite3
        class Step:
            def __getstate__(self): return {}
            def __call__(self): return self.db
        obj = Step()
        obj.db = sqlite3.connect(":memory:")
    """,
    "own tokenizer's cache": """
        class Words:
            def tokenize(self, text): return self.cache.setdefault(text, self.unique_no_split_tokens)
        words = Words()
        words.cache, words.unique_no_split_tokens = {}, [<<"a", "b" ~ "b", "a">>]
        <<~ words.tokenize("a")>>
        obj = [words, words.tokenize, lambda text: words.tokenize(text)]
    """,
}
DIFFER = {
    "class of a ruled object": """
        class Client:
            def __fingerprint__(self): return 1
            def ask(self): return <<1 ~ 2>>
        obj = [Client()]
    """,
    "attribute that a rule leaves out and a function reads": """
        class Client:
            def __fingerprint__(self): return 1
        client = Client()
        client.n = <<1 ~ 2>>
        obj = lambda: client.n
    """,
    "attribute that pickling drops and a method reads": """
        import sqlite3
        class Step:
            def __getstate__(self): return {"model": None}
            def __call__(self): return self.model["n"]
        obj = Step()
        obj.model = {"db": sqlite3.connect(":memory:"), "n": <<1 ~ 2>>}
    """,
    "own tokenizer's cache that is no dict": """
        class Words:
            def encode(self, text): return self.cache
        obj = Words()
        obj.cache = [<<1 ~ 2>>]
    """,
    "own tokenizer's cache read from outside": """
        class Words:
            def encode(self, text): pass
        words = Words()
        words.cache = {"a": <<1 ~ 2>>}
        obj = lambda: words.cache
    """,
    "logger level that is read": """
        import logging
        log = logging.Logger("a", <<10 ~ 20>>)
        obj = lambda: log.level
    """,
}


@cases(SAME)
def test_same(program):
    assert_same(program)


@cases(DIFFER)
def test_differ(program):
    assert_differ(program)


class Box:
    def __init__(self, value=None):
        self.value = value


def test_a_rule_applies_at_any_depth_and_to_subclasses():
    class Client(Box):
        pass

    class Special(Client):
        pass

    fp.register(Client)(lambda client: client.value % 2)
    assert fp.hash_object({"a": [Special(1)]}) == fp.hash_object({"a": [Special(3)]})
    assert len({fp.hash_object(x) for x in (Special(1), Special(2), Client(1))}) == 3


def test_a_rule_must_say_something():
    class Vain:
        def __fingerprint__(self):
            return "v1", self

    with pytest.raises(fp.UnhashableError, match="the object itself"):
        fp.hash_object(Vain())
    with pytest.raises(TypeError, match="plain data"):
        fp.register(dict)
    with pytest.raises(TypeError, match="takes a class"):
        fp.register(lambda obj: 1)


@pytest.mark.parametrize("obj", [Box({"b": 1, "a": 2}), {"b": 1, "a": [Box()]}])
def test_a_pin_keeps_the_key_until_it_is_undone(obj):
    uses = [obj, [obj], Box(obj)]
    before = list(map(fp.hash_object, uses))
    assert fp.pin(obj) is obj
    (obj.value if isinstance(obj, Box) else obj)["b"] = 5
    assert list(map(fp.hash_object, uses)) == before
    fp.unpin(obj)
    assert set(map(fp.hash_object, uses)).isdisjoint(before)


def test_a_stand_in_keys_one_object(here):
    (here / "vocab.txt").write_text("a")
    first, second = (fp.pin(Box(socket.socket), fp.File("vocab.txt")) for _ in range(2))
    before = fp.hash_object(first)
    assert before == fp.hash_object(second) != fp.hash_object(Box(socket.socket))
    (here / "vocab.txt").write_text("b")
    reloaded = fp.pin(Box(), fp.File("vocab.txt"))
    assert len({before, fp.hash_object(first), fp.hash_object(reloaded)}) == 3


def test_a_stand_in_counts_inside_a_long_list():
    row = [1]
    keys = {fp.hash_object([fp.pin(row, version)] * 900) for version in "ab"}
    fp.unpin(row)
    assert len(keys) == 2


def test_a_pin_does_not_keep_its_object_alive():
    watcher = weakref.ref(fp.pin(Box(1)))
    gc.collect()
    assert watcher() is None


def test_inert_objects_count_by_kind():
    def inert(name):
        pool = concurrent.futures.ThreadPoolExecutor(len(name))
        return [logging.getLogger(name), threading.Lock(), threading.RLock(), sys.stderr, pool]

    first, second = inert("a"), inert("bb")
    second[1].acquire()
    assert fp.hash_object(first) == fp.hash_object(second)
    assert fp.hash_object(first[0]) != fp.hash_object(first[1])


def test_holders_count_by_what_they_hold():
    def holders(box):
        local, variable = threading.local(), contextvars.ContextVar("v")
        local.box = box
        variable.set(box)
        return [local, variable, weakref.ref(box), weakref.proxy(box), weakref.WeakSet([box])]

    boxes = [Box(1), Box(1), Box(2)]
    one, same, other = ([fp.hash_object(h) for h in holders(box)] for box in boxes)
    assert one == same
    assert set(one).isdisjoint(other)


def test_what_is_optional_in_one_place_is_still_needed_in_another():
    class Step:
        def __getstate__(self):
            return {}

        def __call__(self):
            return self.box

    step = Step()
    step.box = Box(sqlite3.connect(":memory:"))
    assert fp.hash_object([step])
    with pytest.raises(fp.UnhashableError, match=r"obj\[1\]\.value"):
        fp.hash_object([step, step.box])


def test_files_and_sockets_are_refused():
    with open(__file__) as file, socket.socket() as connection:
        for handle in (file, connection):
            with pytest.raises(fp.UnhashableError):
                fp.hash_object([handle])
        assert file.tell() == 0


@pytest.mark.parametrize("kind", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_a_pool_counts_by_how_it_sets_its_workers_up(kind):
    def key(size, argument):
        with getattr(concurrent.futures, kind)(
            size, initializer=print, initargs=[argument]
        ) as pool:
            return fp.hash_object(pool)

    assert key(1, "small") == key(2, "small") != key(1, "large")
