"""SentencePiece processors."""

from __future__ import annotations

from typing import Any

from ...hashing import kinds
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..instances import described
from ..reading import required, state_of

_HANDLES = ("this", "_processor", "_num_threads")
_OPTIONS = ("_add_bos", "_add_eos", "_reverse", "_enable_sampling", "_nbest_size", "_alpha")


@rule("sentencepiece.SentencePieceProcessor")
def processor(value: Any, scope: Scope) -> Node:
    state = {name: part for name, part in state_of(value).items() if name not in _HANDLES}
    for name in _OPTIONS:
        required(state, name)
    model = value.serialized_model_proto()
    node = described(value, state, kind=kinds.TOKENIZER)
    node.add("model", Node(kinds.VALUES, data=digest_of(model)))
    if model and hasattr(value, "SetEncodeExtraOptions"):
        node.add("extra options", _probe(value))
    return node


def _probe(value: Any) -> list[Any]:
    """Older releases keep the extra options in C++, where only their effect shows.

    They add a first or last piece, reverse the pieces or mask an unknown one.
    """
    off = dict.fromkeys(
        ("add_bos", "add_eos", "reverse", "emit_unk_piece", "enable_sampling"), False
    )
    pieces = value.encode("a b \U000f0000", out_type=str, **off)
    size = value.get_piece_size()
    return [pieces, value.decode(list(range(max(size - 3, 0), size)))]
