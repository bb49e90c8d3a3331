"""An IterableDataset counts by its sources and its steps, and not by how far it has been read."""

from support import edit_tests

PRELUDE = """
import gzip, os, pathlib
from datasets import Dataset, IterableDataset, interleave_datasets, load_dataset
from datasets.distributed import split_dataset_by_node
def load(text='{"n": 1}\\n{"n": 2}\\n', names=("a.jsonl", "b.jsonl"), kind="json", **options):
    for name in names:
        data = (text + text * (name[0] == "b")).encode()
        pathlib.Path(name).write_bytes(gzip.compress(data, mtime=0) if name.endswith("gz") else data)
    return load_dataset(kind, data_files=list(names), split="train", streaming=True, **options)
def count(stop):
    yield from ({"n": n} for n in range(stop))
class Step:
    def __init__(self, version): self.version, self.seen = version, []
    def __call__(self, row): return self.seen.append(row) or row
    def __fingerprint__(self): return self.version
"""
READ = "\n<<~ next(iter(obj))>>"
SAME = {
    "read in part": "obj = load()" + READ,
    "read to its end": "obj = load('n\\n1\\n', ['a.csv'], 'csv')\n<<~ list(obj)>>",
    "compressed": "obj = load(names=['a.jsonl.gz'])" + READ,
    "steps": "obj = load().shuffle(seed=0).map(lambda row: row).filter(bool).skip(1).take(2)"
    + READ,
    "step with a rule": "obj = load().map(Step(1))" + READ,
    "later epoch": "obj = load().shuffle(seed=0)\nobj.set_epoch(1)" + READ,
    "interleaved": "obj = interleave_datasets([load(), load()], [0.5, 0.5], seed=0)" + READ,
    "generator": "obj = IterableDataset.from_generator(count, gen_kwargs={'stop': 3})" + READ,
    "dataset": "obj = Dataset.from_dict({'n': [1, 2]}).to_iterable_dataset(2)" + READ,
    "captured": "rows = load()\nobj = lambda: list(rows.take(1))\n<<~ obj()>>",
}
DIFFER = {
    "content": "obj = load('{\"n\": <<1 ~ 2>>}')",
    "content, after loading": "obj = load()\n<<~ pathlib.Path('b.jsonl').write_text('{}')>>",
    "compressed content": "obj = load('{\"n\": <<1 ~ 2>>}', ['a.jsonl.gz'])",
    "order of files": "obj = load(names=['a.jsonl', 'b.jsonl']<<~ [::-1]>>)",
    "option": "obj = load('n\\n1\\n', ['a.csv'], 'csv', sep='<<, ~ ;>>')",
    "function": "obj = load().map(lambda row: {'m': <<1 ~ 2>>})",
    "step with a rule": "obj = load().map(Step(<<1 ~ 2>>))",
    "filter": "obj = load().filter(lambda row: row['n'] > <<1 ~ 2>>)",
    "seed": "obj = load().shuffle(seed=<<1 ~ 2>>)",
    "buffer": "obj = load().shuffle(seed=0, buffer_size=<<1 ~ 2>>)",
    "epoch": "obj = load().shuffle(seed=0)\nobj.set_epoch(<<1 ~ 2>>)",
    "taken": "obj = load().take(<<1 ~ 2>>)",
    "format": "obj = load()<<~ .with_format('numpy')>>",
    "rank": "obj = split_dataset_by_node(load(), <<0 ~ 1>>, 2)",
    "starting place": "obj = load()\nnext(iter(obj))\n<<~ obj.load_state_dict(obj.state_dict())>>",
    "place that code reads": "rows = load()\nobj = lambda: rows.state_dict()\n<<~ next(iter(rows))>>",
    "generator's argument": "obj = IterableDataset.from_generator(count, gen_kwargs={'stop': <<1 ~ 2>>})",
    "dataset": "obj = Dataset.from_dict({'n': [<<1 ~ 2>>]}).to_iterable_dataset()",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)
