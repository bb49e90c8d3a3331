"""What a cached call costs: a hit, a miss, and the files that it read."""

import itertools
import os
import tempfile
from pathlib import Path

import joblib
from timing import best, fresh, printed, row, table

import fingerprint as fp

CALLS = 500
STOP_WORDS, calls_made, stems = {"a", "the"}, 0, {}


def add_one(n):
    return n + 1


def with_a_variable(n):
    return [word for word in f"the row {n}".split() if word not in STOP_WORDS]


def with_a_count(n):
    global calls_made
    calls_made += 1
    return n + 1


def with_a_memo(n):
    if n not in stems:
        stems[n] = [str(n)]
    return stems[n]


def both_ways(function, folder):
    return [fp.cached(store=folder)(function), joblib.Memory(folder, verbose=0).cache(function)]


def hit(functions, arguments):
    for function in functions:
        list(map(function, arguments))
    times = best([lambda f=f: list(map(f, arguments)) for f in functions])
    return [total / len(arguments) for total in times]


def miss(functions, first, rounds=9):
    unseen = itertools.count(first)
    works = [lambda f=f: list(map(f, itertools.islice(unseen, CALLS))) for f in functions]
    return [total / CALLS for total in best(works, rounds)]


def calls(options):
    table("Milliseconds for a call", "fingerprint", "joblib.Memory")
    with tempfile.TemporaryDirectory() as folder:
        both = both_ways(add_one, folder)
        row("A hit", *hit(both, range(CALLS)))
        row("A miss, with the write", *miss(both, CALLS))
        for function in both:
            list(map(function, range(20_000)))
        row("A hit among 20,000 entries", *hit(both, range(0, 20_000, 40)))
        for function, what in ((with_a_variable, "captures a set"), (with_a_count, "counts calls")):
            both = both_ways(function, folder)
            row(f"A hit, if the function {what}", *hit(both, range(CALLS)))
            row(f"A miss, if the function {what}", *miss(both, CALLS, rounds=3))
        growing = [fp.cached(store=folder)(with_a_memo)]
        for first in (0, CALLS, 2 * CALLS):
            name = f"A miss, as a memo grows to {first + CALLS:,} lists"
            row(name, *miss(growing, first, rounds=1), "")


READ = """
import fingerprint as fp, os
@fp.cached
def size(names): return sum(len(open(name, 'rb').read(9)) for name in names())
def small(): return [f'small/{name}' for name in os.listdir('small')]
def large(): return ['large']
"""


def inputs(options):
    table("Milliseconds, in a new process", "fingerprint", "Without it")
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/small")
        for n in range(100_000):
            Path(folder, "small", str(n)).write_text(str(n))
        with open(f"{folder}/large", "wb") as file:
            file.writelines([os.urandom(10**7)] * 200)

        def least(setup, work):
            return min(fresh(setup, work, folder) for _ in range(3))

        stat = least(READ, "for name in small(): os.stat(name)")
        plain = least(READ, "size.__wrapped__(small)")
        row("A miss that reads 100,000 files", fresh(READ, "size(small)", folder), plain)
        row("Its hit, against `stat` on each", least(READ, "size(small)"), stat)
        row("A miss that opens a 2 GB file", fresh(READ, "size(large)", folder), "")
        row("Its hit", least(READ, "size(large)"), "")


HOOKED = {
    "`id(x)`": "id(record)",
    "`deepcopy` of a small dict": "copy.deepcopy(record)",
    "`os.stat`": "os.stat('file')",
    "`open` and `close`": "open('file').close()",
}
HOOKS = """
import copy, os, timeit
import fingerprint as fp
open("file", "w").close()
record = dict(words=["a", "b"], sizes=[1, 2])
def measure():
    print(min(timeit.repeat(lambda: {work}, number=2000, repeat=9)) / 2000 * 1e6)
measure()
fp.cached(measure).refresh()
measure()
"""


def hooks(options):
    table("Microseconds", "Before any miss", "During a miss", "After a miss")
    for name, work in HOOKED.items():
        with tempfile.TemporaryDirectory() as folder:
            row(name, *printed(HOOKS.format(work=work), folder))
