"""Dataset steps beside the library's own cache, each in a new process."""

import shutil
import tempfile
from pathlib import Path

from datasets import Dataset, concatenate_datasets
from timing import fresh, row, table

SETUP = """
import datasets, fingerprint.datasets
datasets.disable_progress_bars()
steps = {library}
rows = datasets.load_from_disk("{rows}")
{more}
"""
LIBRARIES = ("fingerprint.datasets", "datasets.Dataset")
TOKENIZER = """
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
"""
TOKENIZE = "steps.map(rows, lambda batch: tokenizer(batch['text']), batched=True)"
LOWER = "steps.map(rows, lambda row: {'text': row['text'].lower()})"
MEASURE = (
    "steps.map(rows, lambda batch: {'n': list(map(len, batch['text']))}, batched=True, "
    "remove_columns='text')"
)
FILTER = "steps.filter(rows, lambda batch: [t[0] != '7' for t in batch['text']], batched=True)"


def corpus(start, stop, words):
    texts = [f"{n} " + f"word{n % 997} " * words for n in range(start, stop)]
    return Dataset.from_dict({"text": texts})


def written(folder):
    files = [*Path(folder).glob("*/cache-*"), *Path(folder, "store").rglob("*")]
    return [file for file in files if file.is_file()]


def empty_caches(folder):
    shutil.rmtree(f"{folder}/store", ignore_errors=True)
    for file in written(folder):
        file.unlink()


def steps(options):
    table("Milliseconds for a step", "fingerprint", "datasets")
    with tempfile.TemporaryDirectory() as folder:
        for name, count in {"small": 100_000, "grown": 101_000}.items():
            corpus(0, count, 20).save_to_disk(f"{folder}/{name}")
        parts = [corpus(start, start + 100_000, 250) for start in range(0, 10**6, 100_000)]
        concatenate_datasets(parts).save_to_disk(f"{folder}/large")
        del parts

        def run(library, rows, work, more=""):
            return fresh(SETUP.format(library=library, rows=rows, more=more), work, folder)

        def cold_then_warm(name, *job):
            empty_caches(folder)
            row(f"{name}, cold", *(run(library, *job) for library in LIBRARIES))
            warm = [min(run(library, *job) for _ in range(2)) for library in LIBRARIES]
            row(f"{name}, warm", *warm)

        cold_then_warm("Tokenizing 100,000 rows", "small", TOKENIZE, TOKENIZER)
        cold_then_warm("Lowering 100,000 rows one by one", "small", LOWER)
        row("The same, with 1% appended", *(run(library, "grown", LOWER) for library in LIBRARIES))
        cold_then_warm("Measuring 2 GB", "large", MEASURE)
        cold_then_warm("Measuring 2 GB, shuffled", "large", MEASURE, "rows = rows.shuffle(seed=0)")
        sizes = []
        for library in LIBRARIES:
            empty_caches(folder)
            run(library, "large", FILTER)
            sizes.append(sum(file.stat().st_size for file in written(folder)) / 1e6)
        table("Megabytes", "fingerprint", "datasets")
        row("Written by a `filter` of 2 GB", *sizes)
