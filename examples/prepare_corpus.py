"""Clean, tokenize and pack a text corpus with Hugging Face datasets.

    python examples/prepare_corpus.py "corpus/*.txt"

Run it again and nothing is computed. Edit anything that matters, and only the steps that it
reaches are.
"""

import argparse
import glob
import re

from transformers import AutoTokenizer

import fingerprint as fp
import fingerprint.datasets

SPACE = re.compile(r"\s+")
BLOCK = 16


def read(files):
    for path in sorted(glob.glob(str(files))):
        with open(path, encoding="utf-8") as file:
            yield from ({"text": line} for line in file)


def fold(text):
    return text.lower()


def clean(row):
    return {"text": fold(SPACE.sub(" ", row["text"])).strip()}


def tokenize(rows, tokenizer):
    return {"ids": [[*ids, tokenizer.eos_token_id] for ids in tokenizer(rows["text"])["input_ids"]]}


def pack(rows):
    ids = [n for row in rows["ids"] for n in row]
    return {"ids": [ids[n : n + BLOCK] for n in range(0, len(ids) - BLOCK + 1, BLOCK)]}


def prepare(pattern, num_proc=None):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    rows = fp.datasets.from_generator(read, gen_kwargs={"files": fp.File(pattern)})
    rows = fp.datasets.map(rows, clean, num_proc=num_proc)
    rows = fp.datasets.filter(rows, lambda row: row["text"] != "", num_proc=num_proc)
    rows = fp.datasets.map(
        rows,
        tokenize,
        fn_kwargs={"tokenizer": tokenizer},
        batched=True,
        remove_columns="text",
        num_proc=num_proc,
        ignore=["num_proc"],  # each row is tokenized on its own, whatever batch it is in
    )
    return fp.datasets.map(rows, pack, batched=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Clean, tokenize and pack a text corpus.")
    parser.add_argument("pattern", help="a glob of text files")
    parser.add_argument("--num-proc", type=int)
    options = parser.parse_args()
    blocks = prepare(options.pattern, options.num_proc)
    print(f"{len(blocks)} blocks of {BLOCK} tokens, key {fp.hash_object(blocks)}")
