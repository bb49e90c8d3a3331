"""torchtext's native objects, where their pickled state has no fixed order."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import instance
from ..models.torch import module_node
from ..models.torchtext_state import encoder_state, vectors_state


@rule("torchtext.Vectors")
def vectors(value: Any, scope: Scope) -> Any:
    if hasattr(value, "itos"):  # torchtext.vocab.Vectors, which is plain Python
        return instance(value, scope)
    if hasattr(value, "forward"):  # the module around the native object
        return module_node(value)
    return labelled("vectors", {"class": type(value), "state": vectors_state(value.__getstate__())})


@rule("torchtext.GPT2BPEEncoder", "torchtext.CLIPEncoder")
def encoder(value: Any, scope: Scope) -> Node:
    return labelled("encoder", {"class": type(value), "state": encoder_state(value.__getstate__())})
