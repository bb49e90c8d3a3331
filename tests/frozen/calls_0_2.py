"""The functions behind store-calls-0.2. Editing anything here changes keys that are pinned.

Each prints when it runs. They change this module's variables, so import it afresh for each use.
"""

import functools
import os
import random
from pathlib import Path

import fingerprint as fp

calls, total, sizes, stats = 0, 0.0, [], {"words": 0, "letters": 0}
asked, stems, table, vocabulary = [], {}, None, {}


@fp.cached
def count(word):
    global calls
    print("ran")
    calls += 1
    return word.upper()


@fp.cached
def call_log(word):
    print("ran")
    asked.append(word)
    return word.upper()


@fp.cached
def add_up(word):
    global total
    print("ran")
    total += len(word) / 2
    return word.upper()


@fp.cached
def append(word):
    print("ran")
    sizes.append(len(word))
    return word.upper()


@fp.cached
def dict_of_numbers(word):
    print("ran")
    stats["words"] += 1
    stats["letters"] += len(word)
    return word.upper()


def stem(word):
    if word not in stems:
        stems[word] = word.upper()
    return stems[word]


@fp.cached
def memo(word):
    print("ran")
    return stem(word)


def load_table():
    global table
    if table is None:
        table = {"one": "ONE", "three": "THREE"}
    return table


@fp.cached
def lazy_load(word):
    print("ran")
    return load_table()[word]


class Model:
    @functools.cached_property
    def weights(self):
        return {"one": "ONE", "three": "THREE"}


model = Model()


@fp.cached
def cached_property(word):
    print("ran")
    return model.weights[word]


@functools.lru_cache
def upper(word):
    return word.upper()


@fp.cached
def lru_cache(word):
    print("ran")
    return upper(word)


SHAPES = {
    "count": count,
    "call log": call_log,
    "sum": add_up,
    "list": append,
    "dict of numbers": dict_of_numbers,
    "memo": memo,
    "lazy load": lazy_load,
    "cached_property": cached_property,
    "lru_cache": lru_cache,
}


def first_and_second_keys(function):
    """The second is made after a call has changed the variable."""
    first = function.key("one")
    function("one")
    return [first, function.key("three")]


@fp.cached
def reads(name):
    print("ran")
    return Path(name + ".txt").read_text() + os.environ["FROZEN_SUFFIX"], os.listdir("folder")


@fp.cached
def writes_a_file(text):
    print("ran")
    with open("output" + ".txt", "w") as file:
        return file.write(text)


@fp.cached
def encode(text):
    print("ran")
    return [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()]


@fp.cached
def draw(generator):
    print("ran")
    return generator.random()


def write_files():
    Path("folder").mkdir()
    Path("folder/a.txt").touch()
    Path("data.txt").write_text("text")


def make_the_store():
    """With FROZEN_SUFFIX set to "!"."""
    write_files()
    for function in SHAPES.values():
        function("one")
        function("three")
    reads("data")
    writes_a_file("text")
    encode("the cat")
    encode("the dog")
    draw(random.Random(0))
