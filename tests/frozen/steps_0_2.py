"""The steps behind store-steps-0.2. Editing anything here changes keys that are pinned.

Each takes the numbers of its rows, and prints those that it computes.
"""

from pathlib import Path

from datasets import Dataset, Features, Image, Value

import fingerprint as fp
import fingerprint.datasets

STORED = [0, 1, 2, 3]
lengths = []


def rows(numbers):
    return Dataset.from_dict({"n": numbers, "text": ["x" * n for n in numbers]})


def shout(row):
    print(row["n"])
    return {"loud": row["text"].upper()}


def measure(batch):
    print(*batch["n"])
    return {"size": [len(text) for text in batch["text"]]}


def is_odd(row):
    print(row["n"])
    return row["n"] % 2 == 1


def are_odd(batch):
    print(*batch["n"])
    return [n % 2 == 1 for n in batch["n"]]


def place(row, index):
    print(row["n"])
    return {"place": f"{index}: {row['text']}"}


def square(n):
    print(n)
    return {"square": n * n}


def negate(row):
    print(row["n"])
    return {"negative": -row["n"]}


def halve(row):
    print(row["n"])
    return {"half": row["n"].astype("float32") / 2}


def mirror(row):
    print(row["n"])
    return {"mirrored": row["image"].transpose(0), "width": row["image"].width}


def read(row):
    print(row["n"])
    with open(f"{row['n']}.txt") as file:
        return {"content": file.read()}


def note_length(row):
    print(row["n"])
    lengths.append(len(row["text"]) * 10)
    return {"empty": not row["text"]}


def write_files():
    for n in range(6):
        Path(f"{n}.txt").write_text(f"file {n}")


def pictures(numbers):
    """As PGM files, whose bytes depend on no encoder."""
    images = [{"bytes": b"P5 2 1 255 " + bytes([n, 255]), "path": None} for n in numbers]
    features = Features({"n": Value("int64"), "image": Image()})
    return Dataset.from_dict({"n": numbers, "image": images}, features=features)


STEPS = {
    "by row": lambda numbers: fp.datasets.map(rows(numbers), shout),
    "batched": lambda numbers: fp.datasets.map(rows(numbers), measure, batched=True, batch_size=2),
    "rowwise": lambda numbers: fp.datasets.map(rows(numbers), measure, batched=True, rowwise=True),
    "filter": lambda numbers: fp.datasets.filter(rows(numbers), is_odd),
    "batched filter": lambda numbers: fp.datasets.filter(
        rows(numbers), are_odd, batched=True, batch_size=2
    ),
    "input_columns": lambda numbers: fp.datasets.map(rows(numbers), square, input_columns="n"),
    "remove_columns": lambda numbers: fp.datasets.map(rows(numbers), shout, remove_columns="text"),
    "numpy": lambda numbers: fp.datasets.map(rows(numbers).with_format("numpy"), halve),
    "image": lambda numbers: fp.datasets.map(pictures(numbers), mirror),
    "files": lambda numbers: fp.datasets.map(rows(numbers), read),
}


def with_indices(numbers):
    return fp.datasets.map(rows(numbers), place, with_indices=True)


def repeated(numbers):
    """Stored for [1, 1, 2, 1]."""
    return fp.datasets.map(rows(numbers), negate)


def appending(numbers):
    return fp.datasets.map(rows(numbers), note_length)


def make_the_store():
    write_files()
    for step in (*STEPS.values(), with_indices, appending):
        step(STORED)
    repeated([1, 1, 2, 1])
