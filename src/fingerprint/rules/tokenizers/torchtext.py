"""torchtext's native objects, where their pickled state has no fixed order."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..builtin.containers import dict_node
from ..instances import instance
from ..models.torch import module_node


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


def vectors_state(state: Any) -> list[Any]:
    """Scripting and copying reverse the order of the tokens."""
    version, indices, tokens, tensors = state
    return [version, dict_node(dict(zip(tokens, indices, strict=True)), ordered=False), tensors]


def encoder_state(state: Any) -> list[Any]:
    """Its tables come from unordered maps in C++."""
    return [dict_node(part, ordered=False) if type(part) is dict else part for part in state]
