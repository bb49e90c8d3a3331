"""Measures fingerprint beside datasets, joblib and dask, and prints the tables in the manual.

python benchmarks/run.py [hashing] [scaling] [startup] [hits] [datasets] [--chart FILE]
"""

import argparse
import itertools
import logging
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial

# Before anything imports dill, which patches the pickler that joblib copies as it loads.
import joblib

# isort: split
import datasets
from dask.base import tokenize
from datasets.fingerprint import Hasher
from transformers import AutoTokenizer
from workloads import COMPARED, SCALED

import fingerprint as fp
import fingerprint.datasets

PEERS = {"datasets": Hasher.hash, "joblib": joblib.hash, "dask": tokenize}
ROUNDS = 9


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def best(works, rounds=ROUNDS):
    """The best time of each piece of work, taking turns so that all meet the same noise."""
    times = [[milliseconds(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def figure(number):
    if not math.isfinite(number):
        return "n/a"
    return f"{number:,.{max(0, 2 - math.floor(math.log10(max(number, 0.1))))}f}"


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")


def row(name, *cells):
    texts = (cell if isinstance(cell, str) else figure(cell) for cell in cells)
    print(f"| {name} | {' | '.join(texts)} |", flush=True)


def time_hashing(workload, peers):
    """Best times for us, the floor and each peer. The object is edited before every round."""
    times = dict.fromkeys(["ours", "floor", *peers], math.inf)
    keys = set()
    for n in range(1, ROUNDS + 1):
        workload.edit(n)
        works = {"ours": lambda: keys.add(fp.hash_object(workload.value)), "floor": workload.floor}
        if n % 3 == 0:
            works |= {name: partial(peer, workload.value) for name, peer in peers.items()}
        for name, work in works.items():
            try:
                times[name] = min(times[name], milliseconds(work) if work else math.inf)
            except pickle.PicklingError:  # joblib refuses lambdas
                continue
    assert len(keys) == ROUNDS, "an edit did not change the key"
    return times


def hashing(options):
    table("Milliseconds", "fingerprint", *PEERS, "Lead", "Over the floor")
    results = {}
    for name, make in COMPARED.items():
        times = results[name] = time_hashing(make(), PEERS)
        ours, theirs = times["ours"], [times[peer] for peer in PEERS]
        floor = f"{ours / times['floor']:.1f}×" if times["floor"] < math.inf else ""
        row(name, ours, *theirs, f"{min(theirs) / ours:.1f}×", floor)
    if options.chart:
        from chart import draw

        draw(results, ["ours", *PEERS], options.chart)


def scaling(options):
    table("", "ms", "ms at 10×", "Extra MB", "Extra MB at 10×")
    for name, make in SCALED.items():
        times, peaks = [], []
        for scale in (1, 10):
            workload = make(scale)._replace(floor=None)
            times.append(time_hashing(workload, {})["ours"])
            tracemalloc.start()
            fp.hash_object(workload.value)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f}")
            tracemalloc.stop()
            del workload
        row(name, *times, *peaks)


def startup(options):
    def fresh(setup, work):
        code = (
            f"import time\n{setup}\nt = time.perf_counter()\n{work}\nprint(time.perf_counter() - t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", code])) * 1000

    cases = {
        "`import dill`": ("", "import dill"),
        "`import fingerprint`": ("", "import fingerprint"),
        "First key of a function that uses numpy": (
            "import numpy as np, fingerprint",
            "fingerprint.hash_object(lambda x: np.mean(x))",
        ),
    }
    table("In a fresh process", "Milliseconds")
    times = [[fresh(*case) for case in cases.values()] for _ in range(ROUNDS)]
    for name, column in zip(cases, zip(*times, strict=True), strict=True):
        row(name, min(column))


def add_one(n):
    return n + 1


def hits(options):
    table("Milliseconds for a call", "fingerprint", "joblib.Memory")
    with tempfile.TemporaryDirectory() as folder:
        both = [fp.cached(store=folder)(add_one), joblib.Memory(folder, verbose=0).cache(add_one)]
        stored = 0
        for count in (10, 100_000):
            for function in both:
                for n in range(stored, count):
                    function(n)
            stored, sample = count, [n * 7919 % count for n in range(500)]
            times = best([lambda f=f, s=sample: list(map(f, s)) for f in both])
            row(f"A hit among {count:,} entries", *(total / len(sample) for total in times))
        unseen = itertools.count(stored)
        times = best([lambda f=f: list(map(f, itertools.islice(unseen, 500))) for f in both])
        row("A miss, with the write", *(total / 500 for total in times))


def warm_map(options):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")

    def encode(rows):
        return tokenizer(rows["text"])

    table("Milliseconds for a warm `map`", "fingerprint", "datasets")
    with tempfile.TemporaryDirectory() as folder:
        texts = [f"line number {n} of the corpus" for n in range(100_000)]
        datasets.Dataset.from_dict({"text": texts}).save_to_disk(f"{folder}/rows")
        works = [
            lambda load: fp.datasets.map(load(), encode, batched=True, store=folder),
            lambda load: load().map(encode, batched=True),
        ]
        load = partial(datasets.load_from_disk, f"{folder}/rows")
        row("100,000 rows, with GPT-2's tokenizer", *best([partial(w, load) for w in works]))


SECTIONS = {
    "hashing": hashing,
    "scaling": scaling,
    "startup": startup,
    "hits": hits,
    "datasets": warm_map,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure fingerprint beside its peers.")
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--chart", help="where to draw the hashing times, as .svg or .png")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    datasets.disable_progress_bars()
    os.environ.pop("FINGERPRINT_DISABLE", None)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options)
