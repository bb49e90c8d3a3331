"""fugashi's MeCab taggers, by their dictionaries and by the effect of their options."""

from __future__ import annotations

import gc
import os
from typing import Any

import fugashi

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ...tables import Recent
from ..files import CONTENT, file_digest
from ..instances import described
from ..reading import state_of

# MeCab loads these from the folder of the system dictionary.
_BESIDE = ("unk.dic", "char.bin", "matrix.bin", "dicrc")
# Known and unknown words, a space, and a run longer than MeCab groups by default.
_PROBE = "猫が寝る。 Qzx 123 " + "ヴ" * 80

# A tagger cannot change. Each entry holds its tagger, so that the id is not reused.
_read: Recent[int, tuple[Any, list[bytes], bytes]] = Recent(16)


@rule("fugashi.GenericTagger")
def tagger(value: Any, scope: Scope) -> Node:
    known = _read.get(id(value))
    if known is None:
        files = _files(value, remember=CONTENT in scope.revealed)
        known = _read.set(id(value), (value, files, _options(value)))
    _, files, options = known
    node = described(value, state_of(value), kind=kinds.TOKENIZER)
    node.add("dictionaries", Node(kinds.VALUES, data=tuple(files)))
    node.add("options", Node(kinds.VALUES, data=options))
    node.add("features", _feature_wrappers(value))
    return node


def _files(value: Any, remember: bool) -> list[bytes]:
    paths = [entry["filename"] for entry in value.dictionary_info]
    paths += [os.path.join(os.path.dirname(paths[0]), name) for name in _BESIDE]
    return [file_digest(path, remember) for path in paths]


def _feature_wrappers(value: Any) -> list[Any]:
    """What turns a word's features into an object. The tagger has no attribute for it."""
    held = [part for part in gc.get_referents(value) if callable(part) and part is not type(value)]
    return [getattr(part, "_fields", part) for part in held]


def _options(value: Any) -> bytes:
    """MeCab keeps its options, such as the output format, where only their effect shows."""
    if not any(issubclass(type(found), fugashi.Node) for found in gc.get_objects()):
        return _effect(value)
    # Words point into their tagger's last parse, which another would overwrite.
    if not hasattr(os, "fork"):
        raise UnhashableError("reading its options would overwrite the words that it last returned")
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, _effect(value))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        digest = pipe.read()
    os.waitpid(child, 0)
    if not digest:
        raise UnhashableError("it failed to parse a sentence, so its options cannot be read")
    return digest


def _effect(value: Any) -> bytes:
    words = [(word.surface, word.feature_raw) for word in value(_PROBE)]
    return digest_of(repr((words, value.parse(_PROBE))).encode())
