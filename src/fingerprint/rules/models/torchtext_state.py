"""The state of torchtext's native objects in a fixed order, scripted or not."""

from __future__ import annotations

from typing import Any

from ..builtin.containers import dict_node


def vectors_state(state: Any) -> list[Any]:
    """Scripting and copying reverse the order of the tokens."""
    version, indices, tokens, tensors = state
    return [version, dict_node(dict(zip(tokens, indices, strict=True)), ordered=False), tensors]


def encoder_state(state: Any) -> list[Any]:
    """Its tables come from unordered maps in C++."""
    return [dict_node(part, ordered=False) if type(part) is dict else part for part in state]
