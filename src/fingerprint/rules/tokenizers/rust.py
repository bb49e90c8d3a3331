"""The `tokenizers` library, from its own serialisation, parsed only where it is small."""

from __future__ import annotations

import functools
import json
import marshal
from typing import Any

import tokenizers

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.graph import build
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.scalars import encode
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..builtin.containers import dict_node
from ..reading import instance_dict

_COMPONENTS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_FLAGS = ("special", "single_word", "lstrip", "rstrip", "normalized")
_CALL_SETTINGS = ("truncation", "padding", "encode_special_tokens")
# Smaller models are read token by token, so that a diff can name the token.
_SMALL_MODEL = 16_384


@rule(tokenizers.Tokenizer)
def tokenizer(value: Any, scope: Scope) -> Node:
    parts = pipeline(value) | call_settings(value)
    return labelled(kinds.TOKENIZER, parts, name="Tokenizer", public=frozenset(parts))


def call_settings(value: Any) -> dict[str, Any]:
    """What a transformers wrapper overwrites on every call."""
    settings = {name: getattr(value, name, None) for name in _CALL_SETTINGS}
    return attributes(
        {k: dict(sorted(v.items())) if type(v) is dict else v for k, v in settings.items()}
    )


def pipeline(value: Any) -> dict[str, Any]:
    parts = {"class": type(value), ".model": _model(value.model, value)}
    parts |= {f".{name}": _component(getattr(value, name)) for name in _COMPONENTS}
    if hasattr(value, "get_added_tokens_decoder"):
        added = {n: token.__getstate__() for n, token in value.get_added_tokens_decoder().items()}
    else:  # before 0.14
        added = {token.pop("id"): token for token in json.loads(value.to_str())["added_tokens"]}
    parts[".added_tokens"] = _added_tokens(encode(added))
    return parts | attributes(instance_dict(value))


# These two memos are sound: each is keyed by all the bytes that it describes.


@functools.lru_cache(maxsize=16)
def _added_tokens(state: bytes) -> Node:
    added = marshal.loads(state)
    return build({n: _token_text(added[n]) for n in added}).root


@functools.lru_cache(maxsize=64)
def _parsed(state: bytes) -> Node:
    return build(json.loads(state), ordered=True).root


def _component(component: Any) -> Any:
    if component is None:
        return None
    try:
        return _parsed(component.__getstate__())
    except Exception as error:  # the library raises nothing more specific
        name = type(component).__name__
        raise UnhashableError(f"its {name} is Python code that cannot be read back") from error


@rule(tokenizers.models.Model)
def model(value: Any, scope: Scope) -> Node:
    return labelled(
        "tokenizer model", {"class": type(value), "": _model(value, tokenizers.Tokenizer(value))}
    )


def _model(value: Any, owner: Any) -> Node:
    state = value.__getstate__()
    # Quotes inside tokens are escaped, so these can only be the model's own fields.
    start = state.find(b',"vocab":')
    if start < 0:
        raise UnhashableError("this version of tokenizers serialises its models differently")
    settings = state[:start] + b"}"
    end = state.rfind(b',"merges":[') if isinstance(value, tokenizers.models.BPE) else len(state)
    view = memoryview(state)
    parts: dict[str, Any] = {"": _parsed(settings)}
    parts["vocabulary"] = Node(kinds.VALUES, data=digest_of(view[start:end]))
    if end < len(state):
        parts["merges"] = Node(kinds.VALUES, data=digest_of(view[end:]))
    if isinstance(value, tokenizers.models.Unigram):  # its sampling options are not serialised
        parts |= attributes({name: getattr(value, name, None) for name in ("alpha", "nbest_size")})
    else:
        # Of several tokens that share an id, only one is serialised, and that at random.
        last = state[state.rfind(b":", 0, end) + 1 : end].rstrip(b"}")
        dense = last.isdigit() and int(last) + 1 == owner.get_vocab_size(False)
        if len(state) < _SMALL_MODEL or not dense:
            parts["vocabulary"] = dict_node(owner.get_vocab(False), ordered=False)
    return labelled("tokenizer model", parts, public=frozenset(parts))


@rule(tokenizers.AddedToken)
def added_token(token: Any, scope: Scope) -> Node:
    return labelled("added token", {"": token_text(token)}, public=frozenset({""}))


def token_text(token: Any) -> str:
    # Not ==, which ignores `lstrip` in 0.13.
    return _token_text(token.__getstate__())


def _token_text(state: dict[str, Any]) -> str:
    flags = [flag for flag in _FLAGS if state.get(flag)]
    flags += [f"{name}={state[name]}" for name in sorted(state.keys() - {*_FLAGS, "content"})]
    return f"{state['content']} ({', '.join(flags)})"
