"""Says where an unreadable object is, and what to type to get past it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .errors import MissingFileError, UnhashableError
from .node import Node, join

_LONGEST_PATH = 24


def blame(
    error: Exception, obj: Any, root: str, trail: Sequence[tuple[Node, int]]
) -> UnhashableError:
    """Turn a failure at `obj`, reached through `trail`, into the error that users see."""
    if isinstance(error, UnhashableError):
        found = type(error)(error.reason)
    else:
        found = UnhashableError(f"its state cannot be read ({type(error).__name__}: {error})")
    labels = [node.label(position) for node, position in trail]
    if len(labels) > _LONGEST_PATH:
        labels[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["…"]
    cls = type(obj)
    found.path = functools.reduce(join, labels, root)
    found.type = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
    if not isinstance(found, MissingFileError):
        found.fix = _fix(found.path, trail)
    found.__cause__ = error.__cause__ if isinstance(error, UnhashableError) else error
    return found


def _fix(path: str, trail: Sequence[tuple[Node, int]]) -> str:
    expression = path.rpartition(" → ")[2]
    if "…" in expression or " " in expression.partition("[")[0]:
        expression = "obj"
    owners = [step for step in trail if step[0].kind in ("object", "tokenizer")]
    if any(node.kind == "tokenizer" for node, _ in owners):
        return (
            "Key the tokenizer by the file it was built from:\n"
            "    from fingerprint import File, pin\n"
            '    pin(tokenizer, File("vocab.txt"))'
        )
    lines = [
        "Key it by something that identifies what it holds:",
        f'    fingerprint.pin({expression}, "a name and version")',
        'A tokenizer can be keyed by its vocabulary: pin(tokenizer, File("vocab.txt"))',
    ]
    if "token" not in path.lower() and "vocab" not in path.lower():
        lines.pop()
    if owners:
        owner, position = owners[-1]
        kept = [
            f"obj{label}"
            for n, label in enumerate(owner.labels or ())
            if n != position and label.startswith(".")
        ]
        lines += [
            f"or say what stands for any {owner.name}:",
            f"    fingerprint.register({owner.name})(lambda obj: [{', '.join(kept)}])",
        ]
    return "\n".join(lines)
