"""Search a file of notes by meaning. Each line is embedded once, however the file grows.

    pip install sentence-transformers
    python examples/embed_notes.py notes.txt "What do I need from the shop?"

Add, edit or reorder lines and run it again: the model sees only the new ones.
"""

import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

import fingerprint as fp

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").eval()


def embed(texts):
    print(f"embedding {len(texts)}")
    return model.encode(texts, normalize_embeddings=True)


def search(notes, question):
    # A text's vector does not depend on its batch, so `rowwise` lets each be stored on its own.
    *vectors, wanted = fp.map(embed, [*notes, question], batch_size=64, rowwise=True)
    return notes[np.argmax(np.stack(vectors) @ wanted)]


if __name__ == "__main__":
    file, question = sys.argv[1:]
    print(search(Path(file).read_text("utf-8").splitlines(), question))
