"""Measures fingerprint beside datasets, joblib and dask, and prints the tables in the manual.

python benchmarks/run.py [SECTION ...] [--charts FOLDER]
"""

import argparse
import logging
import math
import os
import pickle
import tracemalloc
import warnings
from functools import partial

# Before anything imports dill, which patches the pickler that joblib copies as it loads.
import joblib

# isort: split
import datasets
from caching import calls, hooks, inputs
from changes import changes
from dask.base import tokenize
from datasets.fingerprint import Hasher
from lists import lists
from steps import steps
from timing import ROUNDS, fresh, milliseconds, row, table
from workloads import COMPARED, SCALED

import fingerprint as fp

PEERS = {"datasets": Hasher.hash, "joblib": joblib.hash, "dask": tokenize}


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
    if options.charts:
        from chart import draw_hashing

        draw_hashing(results, ["ours", *PEERS], f"{options.charts}/hashing.svg")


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


SECTIONS = {
    "hashing": hashing,
    "scaling": scaling,
    "startup": startup,
    "calls": calls,
    "inputs": inputs,
    "hooks": hooks,
    "steps": steps,
    "changes": changes,
    "lists": lists,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure fingerprint beside its peers.")
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--charts", help="the folder in which to draw the charts")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    datasets.disable_progress_bars()
    os.environ.pop("FINGERPRINT_DISABLE", None)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options)
