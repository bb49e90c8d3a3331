"""Clean, tokenize and pack a text corpus on Dask, one file to a task.

    python examples/prepare_on_dask.py corpus/*.txt

Set FINGERPRINT_STORE=s3://bucket/prefix on the workers, and they share their results.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from transformers import AutoTokenizer

import fingerprint as fp

SPACE = re.compile(r"\s+")
BLOCK = 16


def clean(line):
    return SPACE.sub(" ", line).lower().strip()


@fp.cached
def prepare(shard: Path, tokenizer):
    lines = filter(None, map(clean, shard.read_text("utf-8").splitlines()))
    ids = [n for line in lines for n in (*tokenizer(line)["input_ids"], tokenizer.eos_token_id)]
    return np.array(ids[: len(ids) // BLOCK * BLOCK], np.int32).reshape(-1, BLOCK)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Clean, tokenize and pack text files on Dask.")
    parser.add_argument("shards", nargs="+", type=Path)
    parser.add_argument("--scheduler", help="its address; by default, a local cluster")
    options = parser.parse_args()
    gpt2 = AutoTokenizer.from_pretrained("openai-community/gpt2")
    cluster = options.scheduler or LocalCluster(
        n_workers=2, host="127.0.0.1", dashboard_address=None
    )
    with Client(cluster) as client:
        shared = client.scatter([gpt2], broadcast=True)[0]
        tasks = client.map(prepare, options.shards, tokenizer=shared, pure=False)
        blocks = np.concatenate(client.gather(tasks))
    if not options.scheduler:
        cluster.close()
    print(f"{len(blocks)} blocks of {BLOCK} tokens, key {fp.hash_object(blocks)}")
