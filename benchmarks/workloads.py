"""The objects that the benchmark hashes. Each comes with an edit, and perhaps a floor.

The floor is the least work that reads the same state. `scale` multiplies the size.
"""

import dataclasses
import datetime
import json
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from datasets import Dataset
from transformers import AutoTokenizer, CTRLTokenizer
from xxhash import xxh3_128_digest


class Workload(NamedTuple):
    value: Any
    edit: Callable[[int], Any]
    floor: Callable[[], Any] | None = None


def rust_tokenizer(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = tokenizer.backend_tokenizer.model
    return Workload(
        tokenizer,
        lambda n: tokenizer.add_tokens(f"<new {n}>"),
        lambda: xxh3_128_digest(model.__getstate__()),
    )


def python_tokenizer(scale=1):
    """GPT-2's vocabulary and merges in a pure-Python class."""
    backend = AutoTokenizer.from_pretrained("openai-community/gpt2").backend_tokenizer
    model = json.loads(backend.to_str())["model"]
    marks = ["", *map(str, range(1, scale))]
    words = dict.fromkeys(mark + word for mark in marks for word in model["vocab"])
    merges = [f"{mark}{left} {right}" for mark in marks for left, right in model["merges"]]
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "vocab.json"), Path(folder, "merges.txt")
        files[0].write_text(json.dumps({word: n for n, word in enumerate(words)}))
        files[1].write_text("\n".join(["#version", *merges, ""]), "utf-8")
        tokenizer = CTRLTokenizer(*map(str, files))
    return Workload(tokenizer, lambda n: tokenizer.bpe_ranks.__setitem__(("i", "n"), -n))


def token_ids(scale=1):
    ids = random.Random(1).choices(range(50_000), k=1_000_000 * scale)
    return Workload(ids, lambda n: ids.__setitem__(-9, -n))


def records(scale=1):
    rows = [
        {"id": n, "text": f"row number {n}", "tags": ["x", "y"]} for n in range(100_000 * scale)
    ]
    return Workload(rows, lambda n: rows[-9].update(id=-n))


@dataclasses.dataclass
class Example:
    id: int
    text: str
    tags: list


def instances(scale=1):
    rows = [Example(n, f"row number {n}", ["x", "y"]) for n in range(5_000 * scale)]
    return Workload(rows, lambda n: setattr(rows[-9], "id", -n))


def dates(scale=1):
    def day(n):
        return datetime.date(2000, 1, 1) + datetime.timedelta(n % 9000)

    table = pd.DataFrame({"day": [day(n) for n in range(100_000 * scale)]})
    return Workload(table, lambda n: table.iat.__setitem__((-9, 0), day(n)))


def array(scale=1):
    values = np.random.default_rng(1).random(32_000_000 * scale)
    return Workload(values, lambda n: values.put(-9, n), lambda: xxh3_128_digest(values))


def module(scale=1):
    net = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(32 * scale)))
    return Workload(
        net,
        lambda n: net[-1].bias.data.fill_(n),
        lambda: [xxh3_128_digest(weights.detach().numpy()) for weights in net.parameters()],
    )


def frame(scale=1):
    count = 1_000_000 * scale
    table = pd.DataFrame({"text": [f"row number {n}" for n in range(count)], "n": range(count)})
    return Workload(table, lambda n: table.iat.__setitem__((-9, 1), -n))


def shuffled(scale=1):
    """Rows of 200 bytes in chunks of a thousand, as the library writes them."""
    table = pa.table({"text": [f"{n:0200}" for n in range(100_000 * scale)]})
    rows = Dataset(pa.Table.from_batches(table.to_batches(1000)), fingerprint="unused")
    holder = [rows]
    return Workload(holder, lambda n: holder.__setitem__(0, rows.shuffle(seed=n)))


SPACE = re.compile(r"\s+")
OPTIONS = {"longest": 0}


def map_function():
    return Workload(
        lambda row: {"text": SPACE.sub(" ", row["text"])[: OPTIONS["longest"]]},
        lambda n: OPTIONS.update(longest=n),
    )


def call_graph(scale=1):
    """A hundred functions, each of which calls two others."""
    count, namespace = 100 * scale, {"N": 0}
    for n in range(count):
        exec(f"def f{n}(x): return f{(n + 1) % count}(x) + f{n * 7 % count}(N)", namespace)
    return Workload(namespace["f0"], lambda n: namespace.update(N=n))


COMPARED = {
    "GPT-2 tokenizer": lambda: rust_tokenizer("openai-community/gpt2"),
    "BERT tokenizer": lambda: rust_tokenizer("google-bert/bert-base-uncased"),
    "XLM-RoBERTa tokenizer": lambda: rust_tokenizer("FacebookAI/xlm-roberta-base"),
    "Pure-Python BPE tokenizer": python_tokenizer,
    "A million token ids": token_ids,
    "100,000 records": records,
    "5,000 dataclass instances": instances,
    "100,000 dates in a frame": dates,
    "256 MB array": array,
    "134 MB torch module": module,
    "A million-row frame": frame,
    "A small map function": map_function,
}
SCALED = {
    **{name: make for name, make in list(COMPARED.items())[3:-1]},
    "100,000 shuffled rows of a dataset": shuffled,
    "100 functions": call_graph,
}
