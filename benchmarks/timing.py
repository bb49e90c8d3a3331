"""Timing, and printing the tables of the manual."""

import math
import os
import subprocess
import sys
import time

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


def fresh(setup, work, folder=None):
    """The milliseconds that some code takes in a new process."""
    code = f"{setup}\nt = time.perf_counter()\n{work}\nprint(time.perf_counter() - t)"
    return printed(code, folder)[0] * 1000


def printed(code, folder=None):
    """The numbers that some code prints in a new process, with a store in `folder`."""
    places = {"FINGERPRINT_STORE": f"{folder}/store", "HF_DATASETS_CACHE": f"{folder}/hf"}
    environment = os.environ | (places if folder else {})
    command = [sys.executable, "-c", f"import time\n{code}"]
    return list(map(float, subprocess.check_output(command, cwd=folder, env=environment).split()))
