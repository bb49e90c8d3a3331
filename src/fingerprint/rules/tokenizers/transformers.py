"""transformers tokenizers, with a Rust, a pure-Python or a SentencePiece back end."""

from __future__ import annotations

from typing import Any

from ...hashing import kinds
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..builtin.containers import dict_node
from ..instances import described
from ..reading import reader, required, state_of

_VOLATILE = frozenset(
    # Where it came from.
    "name_or_path init_kwargs init_inputs files_loaded vocab_file merges_file spm_files "
    "_processor_class _should_update_post_processor "
    # Left by the last call, or filled on first use.
    "deprecation_warnings verbose _decode_use_source_tokenizer total_vocab_size sp_model_proto "
    "cache_moses_tokenizer cache_moses_punct_normalizer cache_moses_detokenizer "
    "ja_word_tokenizer _cache_get_vocab".split()
)
# Python copies of what the Rust back end holds.
_COPIES = frozenset({"_vocab", "_merges", "_vocab_scores"})
# Saving and loading reorders these.
_TABLES = frozenset(
    "encoder decoder vocab ids_to_tokens added_tokens_encoder added_tokens_decoder "
    "_added_tokens_encoder _added_tokens_decoder".split()
)
_SLOTS = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_SPECIAL = frozenset(
    {"_special_tokens_map", "_extra_special_tokens", "extra_special_tokens"}
    | {"_additional_special_tokens", *(f"_{slot}_token" for slot in _SLOTS)}
)
_SETTINGS = frozenset(
    "padding_side truncation_side chat_template response_template model_input_names errors "
    "language task src_lang _src_lang tgt_lang _tgt_lang special_tokens_pattern "
    "token_type_ids_pattern unique_no_split_tokens tokens_trie".split()
)
_PUBLIC = frozenset(f".{name}" for name in _SETTINGS | _SPECIAL | _TABLES) | {".bpe_ranks"}


@rule("transformers.PreTrainedTokenizerBase")
def tokenizer(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    # An attribute that is named after a file is its path, unless it holds the file's content.
    paths = {name for name in value.vocab_files_names if not isinstance(state.get(name), dict)}
    drop = _VOLATILE | paths
    hides = {}
    backend = required(state, "_tokenizer") if value.is_fast else None
    if backend is not None:
        del state["_tokenizer"]
        drop |= _COPIES
        # Each call of the wrapper overwrites the back end's truncation and padding. They count
        # only for code that goes round the wrapper.
        hides = {"backend_tokenizer": reader("_tokenizer"), "_tokenizer": reader("_tokenizer")}
    # In 4.33, a Python tokenizer takes a special token's flags from its slot. Later releases and
    # Rust take them from the table of added tokens, and saving changes those in the slot.
    flags_in_table = backend is not None or "_added_tokens_decoder" in state
    for name, part in state.items():
        if name in _SPECIAL and flags_in_table:
            state[name] = _texts(part)
        elif name in _TABLES and isinstance(part, dict):
            state[name] = dict_node(part, ordered=False)
        elif name == "tokens_trie":
            state[name] = _words(required(state_of(part), "data"))
    normalizer = state.get("_normalizer")  # made on first use, unless the user assigned one
    if normalizer is None or type(normalizer).__module__.startswith("transformers."):
        drop |= {"_normalizer"}
    node = described(value, state, kind=kinds.TOKENIZER, drop=drop, hides=hides, public=_PUBLIC)
    if backend is not None:
        node.add("", _Backend(backend))
    return node


@rule("transformers.SPMTokenizer")
def _deberta_pieces(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"vocab_file"})


class _Backend:
    """A Rust tokenizer, as its wrapper uses it."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend


@rule(_Backend)
def _backend(wrapped: _Backend, scope: Scope) -> Node:
    from .rust import pipeline

    parts = pipeline(wrapped.backend)
    return labelled("back end", parts, public=frozenset(parts))


def _texts(tokens: Any) -> Any:
    if tokens is None or type(tokens) is str:
        return tokens
    if isinstance(tokens, dict):
        return {name: _texts(tokens[name]) for name in sorted(tokens)}
    if isinstance(tokens, (list, tuple)):
        return [_texts(token) for token in tokens]
    return str(tokens)


def _words(trie: dict[str, Any]) -> set[str]:
    """The tokens in a trie, whose own order follows the hash seed."""
    words, todo = set(), [("", trie)]
    while todo:
        prefix, branches = todo.pop()
        for letter, rest in branches.items():
            if letter:
                todo.append((prefix + letter, rest))
            else:
                words.add(prefix)
    return words
