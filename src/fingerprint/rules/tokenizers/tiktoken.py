"""tiktoken encodings, which would pickle as a bare name."""

from __future__ import annotations

from typing import Any

from ...hashing import kinds
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..builtin.containers import dict_node
from ..instances import described
from ..reading import required, state_of

_PUBLIC = frozenset({"._pat_str", "._special_tokens", ".name"})


@rule("tiktoken.Encoding")
def encoding(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    required(state, "_pat_str")
    for name in ("_mergeable_ranks", "_special_tokens"):
        state[name] = dict_node(required(state, name), ordered=False)
    for derived in ("_core_bpe", "special_tokens_set"):
        state.pop(derived, None)
    return described(value, state, kind=kinds.TOKENIZER, public=_PUBLIC)
