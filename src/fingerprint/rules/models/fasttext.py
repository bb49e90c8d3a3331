"""fastText models, by their words, weights and settings."""

from __future__ import annotations

import os
import tempfile
from typing import Any

from ...hashing import kinds
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..files import file_digest
from ..instances import described
from ..reading import state_of

# What predictions and vectors depend on, beside the weights.
_SETTINGS = ("dim", "wordNgrams", "bucket", "minn", "maxn", "label")
# Filled on first use, or copied from the arguments of training, which a loaded model lacks.
_COPIES = frozenset(
    "_words _labels lr dim ws epoch minCount minCountLabel minn maxn neg wordNgrams loss bucket "
    "thread lrUpdateRate t label verbose pretrainedVectors".split()
)


@rule("fasttext._FastText")
def model(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop=_COPIES)


@rule("fasttext_pybind.fasttext")
def native_model(value: Any, scope: Scope) -> Node:
    arguments = value.getArgs()
    parts = {name: getattr(arguments, name) for name in _SETTINGS}
    parts |= {"class": type(value), "model": str(arguments.model), "loss": str(arguments.loss)}
    if value.isQuant():
        parts["weights"] = Node(kinds.VALUES, data=_saved_digest(value))
    else:
        parts["words"] = value.getVocab("surrogateescape")
        parts["labels"] = value.getLabels("surrogateescape")
        parts["input weights"] = _matrix(value.getInputMatrix())
        parts["output weights"] = _matrix(value.getOutputMatrix())
    return labelled("fastText model", parts, public=frozenset(parts))


def _matrix(matrix: Any) -> Node:
    view = memoryview(matrix)
    return Node(kinds.VALUES, data=(view.shape, digest_of(view.cast("B") if view.nbytes else b"")))


def _saved_digest(value: Any) -> bytes:
    """Saving is the only way to read quantized weights. They are small."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.ftz")
        value.saveModel(path)
        return file_digest(path)
