"""What an item of a list and a row of a stream cost."""

import tempfile
from functools import partial

import diskcache
from timing import milliseconds, printed, row, table

import fingerprint as fp

TEXTS = [f"the word {n}" for n in range(20_000)]
STREAM = """
import datasets, fingerprint.datasets, re, threading
def generate(count):
    for n in range(count):
        yield {{"text": f"row {{n}}"}}
def size(batch):
    return {{"size": [len(text) for text in batch["text"]]}}
def read(count, **options):
    rows = datasets.IterableDataset.from_generator(generate, gen_kwargs={{"count": count}})
    for _ in fingerprint.datasets.map(rows, size, batched=True, rowwise=True, **options):
        pass
read(2000, version="warming up")
# Without the pages of mapped files, which the system can take back at any time.
used = lambda: int(re.search("RssAnon:(.*)kB", open("/proc/self/status").read())[1])
def sample():
    while not time.sleep(0.005):
        samples.append(used())
samples, start = [used()], time.perf_counter()
threading.Thread(target=sample, daemon=True).start()
read({count})
print(time.perf_counter() - start, max(samples) - samples[0])
"""


def words(text):
    return text.split()[1:]


def lists(options):
    table("Microseconds for an item", "`fp.map`", "`fp.imap`", "diskcache")
    times = {"A new one": [], "A stored one": []}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder, diskcache.Cache(f"{folder}/c") as cache:
            ways = (
                partial(fp.map, words, store=f"{folder}/a"),
                partial(fp.imap, words, store=f"{folder}/b"),
                partial(map, cache.memoize()(words)),
            )
            for rounds in times.values():
                rounds.append([milliseconds(lambda way=way: list(way(TEXTS))) for way in ways])
    for name, rounds in times.items():
        row(name, *(1000 * min(column) / len(TEXTS) for column in zip(*rounds, strict=True)))

    table("A stream", "Seconds, new", "Seconds, stored", "Extra MB, new", "Extra MB, stored")
    for count in (50_000, 500_000):
        with tempfile.TemporaryDirectory() as folder:
            new, stored = (printed(STREAM.format(count=count), folder) for _ in range(2))
        row(f"{count:,} rows", new[0], stored[0], new[1] / 1000, stored[1] / 1000)
