"""The programs behind store-0.3. Editing anything here changes keys that are pinned.

Each takes the numbers of its rows, prints those that it computes, and returns all that it has done.
"""

import random
from pathlib import Path

import fingerprint as fp

STORED = [0, 1, 2, 3]
LABELS = [{"name": "even"}, {"name": "odd"}]
total = 0
doubles = []
seen = set()


def square(n):
    print(n)
    return n * n


def items(numbers):
    return fp.map(square, numbers)


def squares(numbers):
    print(*numbers)
    return [n * n for n in numbers]


def batches(numbers):
    return list(fp.imap(squares, numbers, batch_size=2))


def label(item):
    print(item["n"])
    item["is_labelled"] = True
    return LABELS[item["n"] % 2], item["tags"]


def references(numbers):
    given = [{"n": n, "tags": []} for n in numbers]
    results = fp.map(label, given)
    pairs = zip(given, results, strict=True)
    return given, [(name is LABELS[g["n"] % 2], tags is g["tags"]) for g, (name, tags) in pairs]


def count(n):
    global total
    print(n)
    total += n
    doubles.append(2 * n)
    return -n


def additions(numbers):
    return fp.map(count, numbers), total, doubles


def is_new(n):
    print(n)
    known = n // 2 in seen
    seen.add(n // 2)
    return not known


def chain(numbers):
    return fp.map(is_new, numbers), seen


def write(n):
    print(n)
    Path(f"{n}.out").write_text("x" * n)
    return n


def outputs(numbers):
    return fp.map(write, numbers), [Path(f"{n}.out").read_text() for n in numbers]


@fp.cached
def generated(numbers):
    for n in numbers:
        print(n)
        yield n + 10


def generator(numbers):
    return list(generated(numbers))


@fp.cached
def shuffled(numbers):
    print(*numbers)
    random.seed(1)
    return random.sample(numbers, len(numbers))


def draws(numbers):
    return shuffled(numbers), random.random()


def shout(row):
    print(row["n"])
    return {"loud": row["text"].upper()}


def table(numbers, width=1):
    from datasets import Dataset

    return Dataset.from_dict({"n": numbers, "text": ["x" * width * n for n in numbers]})


def stream(numbers):
    import fingerprint.datasets

    return list(fingerprint.datasets.map(table(numbers).to_iterable_dataset(), shout))


def size(row):
    print(row["n"])
    return {"size": len(row["text"])}


def passed_columns(numbers):
    import fingerprint.datasets

    return fingerprint.datasets.map(table(numbers, width=200_000), size).to_list()


odd = []
groups = {}


def group(item):
    print(item["n"])
    if item["n"] % 2:
        odd.append({"item": item})
    members = groups.setdefault(item["n"] % 3, [])
    members.append(item)
    return members


def kept_items(numbers):
    given = [{"n": n} for n in numbers]
    results = fp.map(group, given)
    for item in given:
        item["is_later"] = True
    return results, odd, groups


def join(item):
    print(item["n"])
    item["n"] = item.pop("n")
    item["group"] = groups.setdefault(item["n"] % 3, [])
    item["group"].append(item["n"])


def linked_items(numbers):
    given = [{"n": n, "last": False} for n in numbers]
    fp.map(join, given)
    return [list(item.items()) for item in given]


def collect(row):
    print(row["n"])
    members = groups.setdefault(row["n"] % 3, [])
    members.append(row["tags"])
    return {"members": members}


def kept_columns(numbers):
    from datasets import IterableDataset

    def tagged():
        return ({"n": n, "tags": [n]} for n in numbers)

    rows = list(fp.datasets.map(IterableDataset.from_generator(tagged), collect))
    for row in rows:
        row["tags"].append(-1)
    return rows, groups


BY_ROW = [items, batches, references, additions, chain, outputs, kept_items, linked_items]
WHOLE = [generator, draws]
OF_DATASETS = [stream, passed_columns, kept_columns]


def make_the_store():
    for program in (*BY_ROW, *WHOLE, *OF_DATASETS):
        program(STORED)
