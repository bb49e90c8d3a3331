"""Says where an unreadable object is, and what to type to get past it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from . import kinds
from .errors import MissingFileError, UnhashableError
from .node import Node, join

_LONGEST_PATH = 24
_DATA = (kinds.LIST, kinds.TUPLE, kinds.DICT)
_OBJECTS = (kinds.OBJECT, kinds.TOKENIZER, kinds.REDUCED, kinds.VIEW)


def blame(
    error: Exception, obj: Any, root: str, trail: Sequence[tuple[Node, int]]
) -> UnhashableError:
    """Turn a failure at `obj`, reached through `trail`, into the error that users see."""
    if isinstance(error, UnhashableError):
        found = (MissingFileError if isinstance(error, OSError) else UnhashableError)(error.reason)
    else:
        found = UnhashableError(f"its state cannot be read ({type(error).__name__}: {error})")
    labels = [node.label(position) for node, position in trail]
    if len(labels) > _LONGEST_PATH:
        labels[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["…"]
    cls = type(obj)
    found.path = functools.reduce(join, labels, root)
    found.type = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
    if not isinstance(obj, os.PathLike):
        found.fix = _fix(found.path, cls, trail)
    found.__cause__ = error.__cause__ if isinstance(error, UnhashableError) else error
    return found


def _fix(path: str, cls: type, trail: Sequence[tuple[Node, int]]) -> str:
    passed = [node.kind for node, _ in trail]
    expression = _expression(trail)
    lines = [
        "Key it by something that identifies what it holds:",
        f'    fingerprint.pin({expression or "obj"}, "a name and version")'
        + ("" if expression else f"  # where obj is that {cls.__name__}"),
    ]
    owner, position = next((s for s in reversed(trail) if s[0].kind not in _DATA), trail[0])
    if owner.kind in _OBJECTS and owner.name and owner.label(position).startswith("."):
        labels = [label for n, label in enumerate(owner.labels or ()) if n != position]
        kept = ", ".join(
            f"obj{label}" for label in labels if label[1:].isidentifier() and label[0] == "."
        )
        lines += [
            f"or say what stands for any {owner.name}:",
            f"    fingerprint.register({owner.name})(lambda obj: [{kept}])",
        ]
    if kinds.TOKENIZER in passed or re.search("token|vocab", path + cls.__name__, re.IGNORECASE):
        lines[:0] = [
            "Key a tokenizer by the file that it was built from:",
            "    from fingerprint import File, pin",
            '    pin(tokenizer, File("vocab.txt"))',
        ]
    return "\n".join(lines)


def _expression(trail: Sequence[tuple[Node, int]]) -> str | None:
    """Code for the object, from the last variable on the way, or from the root as `obj`."""
    text: str | None = "obj"
    for node, position in trail:
        label = node.label(position)
        if node.kind in (kinds.FUNCTION, kinds.CALL) and label.isidentifier():
            text = label
        elif text and (label[:1] in ".[" or (label == "self" and node.kind == kinds.METHOD)):
            text += ".__self__" if label == "self" else label
        else:
            text = None
    return text if text and len(text) < 200 and " (" not in text else None
