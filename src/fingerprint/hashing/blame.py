"""Says where an unreadable object is, and what to type to get past it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest

from ..report import printable
from . import kinds
from .errors import MissingFileError, UnhashableError, UnreadablePart
from .node import Node, is_setting_name, join
from .scalars import TEXT, encode

# The nodes on the way to an object, each with the position of the part that was taken.
Trail = Sequence[tuple[Node, int]]

# Each may give a better reason for an error that a rule met as it read an object.
explainers: list[Callable[[Exception, Any], str | None]] = []
# Each says whether a class is one that users may give a method to.
editable: list[Callable[[type], bool]] = []

_LONGEST_PATH = 24
_LONGEST_EXPRESSION = 200
_INSTANCES = (kinds.OBJECT, kinds.TOKENIZER)
_WITH_ATTRIBUTES = (kinds.OBJECT, kinds.VIEW)
_DOTTED_NAME = re.compile(r"\w+(\.\w+)*")


def blame(error: Exception, obj: Any, root: str, trail: Trail) -> UnhashableError:
    """Turn a failure at `obj`, reached through `trail`, into the error that users see."""
    if isinstance(error, UnhashableError):
        error_class = MissingFileError if isinstance(error, OSError) else UnhashableError
        found = error_class(printable(error.reason))
        found.__cause__ = error.__cause__
    else:
        found = UnhashableError(printable(_reason(error, obj)))
        found.__cause__ = error
    labels = [_label(node, position) for node, position in trail]
    if len(labels) > _LONGEST_PATH:
        labels[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["…"]
    cls = type(obj)
    found.path = _one_line(functools.reduce(join, labels, root))
    found.type = _one_line(f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins."))
    if not issubclass(cls, os.PathLike):
        advice = _ignore_advice(trail) + _rule_advice(trail)
        if not isinstance(error, UnreadablePart):
            advice = _pin_advice(found.path, cls, trail) + advice
        found.fix = "\n".join(map(_one_line, advice))
    return found


def _one_line(text: str) -> str:
    """A name can hold anything, and a line break in a comment would make the rest code."""
    return printable(text).replace("\n", "\\n")


def _reason(error: Exception, obj: Any) -> str:
    for explain in explainers:
        if reason := explain(error, obj):
            return reason
    return f"its state cannot be read ({type(error).__name__}: {error})"


def _label(node: Node, position: int) -> str:
    """A dict's key may be a credential, so it is shown only if a snapshot would show it."""
    if node.keyed and node.labels and not node.unordered:
        key = node.labels[position]
        if type(key) in TEXT and key not in node.public and not is_setting_name(key):
            return f"[#{xxh3_64_hexdigest(encode(key))[:6]}]"
    return node.label(position)


def _pin_advice(path: str, cls: type, trail: Trail) -> list[str]:
    """A pin by a file. Pasted with no such file it raises, where a made-up name would be served."""
    is_tokenizer = any(node.kind == kinds.TOKENIZER for node, _ in trail)
    is_tokenizer |= bool(re.search("token|vocab", path + cls.__name__, re.IGNORECASE))
    expression = _expression(_to_holder(trail), "tokenizer" if is_tokenizer else "obj")
    file = "vocab.txt" if is_tokenizer else "its/file"
    line = f'    pin({expression or "obj"}, File("{file}"))'
    if expression is None:
        line += f"  # where obj is that {cls.__name__}"
    heading = "If it is the whole of a file, and no part or selection, key it by that file:"
    return [heading, "    from fingerprint import File, pin", line]


def _to_holder(trail: Trail) -> Trail:
    """The way to the object to pin: the outermost one that holds nothing but the unreadable part.

    A pin hides all of an object, so one with settings of its own must stay in view.
    """
    end = len(trail)
    while end > 1 and _only_holds(*trail[end - 1]):
        end -= 1
    return trail[:end]


def _only_holds(node: Node, position: int) -> bool:
    if node.kind not in _INSTANCES or node.hides or not node.label(position).startswith("."):
        return False
    return all(
        n == position or node.label(n) == "class" or (value is None and node.label(n)[:2] == "._")
        for n, value in enumerate(node.values)
    )


def _ignore_advice(trail: Trail) -> list[str]:
    """Only for a name that leads to the object itself: ignoring its container would hide more."""
    if not any(node.kind == kinds.CALL for node, _ in trail):
        return []
    name = _expression(trail, None)
    if name is None or not _DOTTED_NAME.fullmatch(name) or "__self__" in name:
        return []
    return ["Or, if it cannot change the result, leave it out:", f'    ignore=["{name}"]']


def _rule_advice(trail: Trail) -> list[str]:
    """For an attribute of the project's class. The rule keeps all others, later ones too."""
    if not trail:
        return []
    node, position = trail[-1]
    cls, label = node.cls, node.label(position)
    if cls is None or node.kind not in _WITH_ATTRIBUTES or not all(test(cls) for test in editable):
        return []
    name = label[1:]
    if _only_holds(node, position) or not (name.isidentifier() and cls.__name__.isidentifier()):
        return []
    if any(vars(base).get("__slots__") for base in cls.__mro__):
        return []  # `vars` would not show them
    return [
        f"Or, if it cannot change a result, leave it out of every {cls.__name__}:",
        f'    {cls.__name__}.__fingerprint__ = lambda self: vars(self) | {{"{name}": None}}',
    ]


def _expression(trail: Trail, root: str | None) -> str | None:
    """Code for an object, from the last variable on the way, or else from `root`."""
    text = root
    for node, position in trail:
        label = _label(node, position)
        if node.kind in (kinds.FUNCTION, kinds.CALL) and label.isidentifier():
            text = label
        elif text and node.kind == kinds.METHOD and label == "self":
            text += ".__self__"
        elif text and _continues(node, label):
            text += label
        else:
            text = None
    return text if text and len(text) < _LONGEST_EXPRESSION else None


def _continues(node: Node, label: str) -> bool:
    """Whether a label is code that leads from an object to its part."""
    if label.startswith("."):
        return label[1:].isidentifier() and node.kind != kinds.ENTRY
    if label.startswith("["):
        return not label.startswith("[#") and (node.keyed or node.kind in (kinds.LIST, kinds.TUPLE))
    return not label and node.kind != kinds.RULED
