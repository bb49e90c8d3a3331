"""Reading an object's attributes without running its code."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Mapping
from typing import Any

from ..hashing import kinds
from ..hashing.errors import UnhashableError
from ..hashing.node import IfReadable, Node

ABSENT: Any = object()
# The description that functools.update_wrapper copies from a function.
COPIED = frozenset(
    "__doc__ __module__ __qualname__ __annotations__ __annotate__ __type_params__".split()
)
_NOT_STATE = ("__weakref__", "__dict__")


def instance_dict(obj: Any) -> Mapping[str, Any]:
    if type(obj).__dictoffset__ == 0:
        return {}
    try:
        found: Mapping[str, Any] = object.__getattribute__(obj, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found


def slots_of(cls: type) -> list[types.MemberDescriptorType]:
    return [
        member
        for base in cls.__mro__
        if "__slots__" in base.__dict__
        for name, member in base.__dict__.items()
        if type(member) is types.MemberDescriptorType and name not in _NOT_STATE
    ]


def state_of(obj: Any) -> dict[str, Any]:
    """A copy of the instance's dict and slots."""
    state = dict(instance_dict(obj))
    for slot in reversed(slots_of(type(obj))):
        with contextlib.suppress(AttributeError):  # never assigned
            state[slot.__name__] = slot.__get__(obj)
    return state


def class_attribute(cls: type, name: str) -> Any:
    """What the class or a base defines under this name, or ABSENT."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT


def reader(name: str) -> Callable[[Any], Any]:
    """A getter for an attribute that a rule leaves out."""
    return lambda obj: IfReadable(state_of(obj).get(name))


def required(state: Mapping[str, Any], name: str) -> Any:
    """A library's private attribute, without which a key would cover too little."""
    if name not in state:
        raise UnhashableError(f"this version of its library has no attribute {name!r} to read")
    return state[name]


def is_tokenizer(cls: type) -> bool:
    if issubclass(cls, str):
        return False
    return any("tokenize" in base.__dict__ or "encode" in base.__dict__ for base in cls.__mro__)


def own_tokenizer_state(state: dict[str, Any]) -> dict[str, Any]:
    """The two rules that any class with a `tokenize` or `encode` method gets."""
    state = dict(state)
    if isinstance(state.get("cache"), dict):
        del state["cache"]
    tokens = state.get("unique_no_split_tokens")
    if type(tokens) in (list, tuple):
        state["unique_no_split_tokens"] = Node(kinds.SET, tokens or (), unordered=True)
    return state


def whole_content(file: Any) -> bytes:
    """Of an open file, which is left at its position."""
    position = file.tell()
    try:
        file.seek(0)
        return bytes(file.read())
    finally:
        file.seek(position)
