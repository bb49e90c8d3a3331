"""jieba's tokenizers, by the words that they hold or will load on first use.

One that holds just jieba's own dictionary adds nothing to the library's version.
"""

from __future__ import annotations

import functools
import marshal
import sys
from typing import Any

import jieba

from ...hashing import kinds
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..code.hooks import state_rule
from ..files import file_digest
from ..unused import as_unused

_UNLOADED: dict[str, Any] = {"dictionary": None, "FREQ": {}, "total": 0, "initialized": False}
_PLACES = {"tmp_dir": None, "cache_file": None}


@rule("jieba.Tokenizer")
def tokenizer(value: Any, scope: Scope) -> Node:
    # Only a `POSTokenizer` reads the tags, and takes them away as it does.
    node = as_unused(value, scope, reset=_UNLOADED | _PLACES | {"user_word_tag_tab": {}})
    for label, part in _own_words(value).items():
        node.add(label, part)
    return node


@rule("jieba.POSTokenizer")
def tagger(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"word_tag_tab": _tags(value)})


@state_rule("jieba")
def default_tokenizers() -> dict[str, Any]:
    """What the functions of jieba, jieba.posseg and jieba.analyse use."""
    parts = _own_words(jieba.dt)
    if tags := _added_tags():
        parts["added tags"] = tags
    if analyse := sys.modules.get("jieba.analyse"):
        for name in ("default_tfidf", "default_textrank"):
            extractor = getattr(analyse, name)
            if extractor.stop_words != extractor.STOP_WORDS:
                parts[f"stop words of {name}"] = extractor.stop_words
        if analyse.default_tfidf.idf_loader.path != sys.modules["jieba.analyse.tfidf"].DEFAULT_IDF:
            parts["inverse frequencies"] = analyse.default_tfidf.idf_freq
    return parts


def _own_words(value: Any) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    if value.initialized or value.dictionary is not None:
        words = _digest(value.FREQ, value.total) if value.initialized else _will_load(value)
        if words != _file_words(None, b""):
            parts["words"] = Node(kinds.VALUES, data=words)
    if deleted := jieba.finalseg.Force_Split_Words:  # shared by all tokenizers
        parts["deleted words"] = deleted
    return parts


def _will_load(value: Any) -> bytes:
    return _file_words(value.dictionary, file_digest(value.dictionary))


@functools.lru_cache(maxsize=16)
def _file_words(path: str | None, content: bytes) -> bytes:
    """The digest of the words in a dictionary file with this content. None is jieba's own."""
    with jieba.Tokenizer(path).get_dict_file() as file:
        return _digest(*jieba.Tokenizer.gen_pfdict(file))


def _digest(frequencies: dict[str, int], total: int) -> bytes:
    # Version 2 writes no references, which depend on what else holds a string.
    return digest_of(marshal.dumps((frequencies, total), 2))


def _tags(tagger: Any) -> dict[str, str]:
    tags: dict[str, str] = tagger.word_tag_tab
    waiting = tagger.tokenizer.user_word_tag_tab
    return tags | waiting if waiting else tags


def _added_tags() -> dict[str, str]:
    """The tags given to `add_word`, whether or not jieba.posseg has taken them over yet."""
    waiting = jieba.dt.user_word_tag_tab
    # The tagger replaces the table when it takes tags from it. The module keeps the first one.
    taken = waiting is not jieba.user_word_tag_tab
    tags = _tags(sys.modules["jieba.posseg"].dt) if taken else waiting
    if not tags:
        return {}
    return dict(sorted(tags.items() - _built_in_tags().items()))


@functools.cache
def _built_in_tags() -> dict[str, str]:
    with jieba.Tokenizer().get_dict_file() as file:
        return {word: tag for word, _, tag in (line.decode().split() for line in file)}
