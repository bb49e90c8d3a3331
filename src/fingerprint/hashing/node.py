"""The graph that a key is the digest of, and the words that rules use to describe it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# Getters for the parts that a rule leaves out, by the name under which code would read them.
Hidden = Mapping[str, Callable[[Any], Any]]

# Sees each new node, and the object that it describes, before its parts are visited. It may swap
# or drop parts.
Editor = Callable[["Node", Any], None]

_SETTING_NAME = re.compile(r"[a-z]{1,14}(_[a-z]{1,14})*\d{0,2}")


class Opening(NamedTuple):
    """An object whose attributes code may read by any name."""

    path: tuple[str, ...]  # a captured variable and its attributes; empty if it could be any object
    iterates: bool  # the order of the attributes may show


class Node:
    """One object, as a kind, some bytes of its own and named parts.

    A rule fills `values` with objects. The walk replaces each one that is not a scalar with its
    node, then sets the digests. `kind`, `data`, `labels` and `values` enter the key, and so are
    part of the key format; the other fields only serve explanations.

    A label that starts with "." or "[" continues a path, an empty one is left out of it, and any
    other is a new step.
    """

    kind: str
    values: list[Any]
    labels: Sequence[Any] | None = None  # None: the parts are numbered
    data: Any = None  # a scalar, or a tuple of scalars
    keyed = False  # the labels are a dict's keys
    unordered = False

    own = b""  # digest of this node without its children
    digest = b""
    children: Sequence[int] = ()  # the positions in `values` that hold nodes
    cyclic = False

    name = ""  # what to call the object
    cls: type | None = None  # of the object, if it has parts that are nodes
    where = ""  # file and line
    names: Sequence[str] | None = None  # labels to show in place of `labels`
    public: frozenset[str] = frozenset()  # labels whose strings are settings, never secrets
    bulk: Any = None  # the plain container that `data` is the digest of
    code: tuple[Any, ...] = ()  # the code objects that it stands for
    assigns: frozenset[str] = frozenset()  # attributes that code sets on the object
    source: Any = None  # an object that could not be read

    # A part in `hides` counts after all if any code in the graph `mentions` its name.
    hides: Hidden | None = None
    mentions: frozenset[str] = frozenset()
    # For a function: what `reflection` needs to find the parts that it reads without naming them.
    openings: Collection[Opening] = ()
    only_used: Collection[str] = ()  # variables that it only calls, or reads attributes of
    strings: Collection[str] = ()

    def __init__(self, kind: str, values: Iterable[Any] = (), **fields: Any) -> None:
        self.__dict__ = fields
        self.kind = kind
        self.values = list(values)

    def add(self, label: str, value: Any) -> None:
        if self.names is not None:
            self.names = [*self.names, label]
        self.labels = [*(self.labels or ()), label]
        self.values.append(value)

    def drop(self, position: int) -> None:
        """Take a part out, before the node is digested."""
        del self.values[position]
        self.labels = [label for n, label in enumerate(self.labels or ()) if n != position]
        if self.names is not None:
            self.names = [name for n, name in enumerate(self.names) if n != position]

    def label(self, position: int) -> str:
        """The piece of a path that leads to one part."""
        if self.unordered:
            return "{…}"
        if self.labels is None:
            return f"[{position}]"
        label = (self.names or self.labels)[position]
        return f"[{label!r}]" if self.keyed else str(label)


def labelled(kind: str, parts: Mapping[str, Any], **fields: Any) -> Node:
    """A node whose parts have names."""
    return Node(kind, parts.values(), labels=list(parts), **fields)


def attributes(state: Mapping[Any, Any]) -> dict[str, Any]:
    """Parts for an object's attributes, whose order does not count."""
    return {f".{name}": state[name] for name in sorted(state, key=str)}


def giving(value: Any) -> Callable[[Any], Any]:
    """The getter for a hidden part whose value is known."""
    return lambda subject: value


def is_setting_name(key: Any) -> bool:
    """Whether a dict's key reads as the name of a setting, and not as a credential."""
    return type(key) is str and len(key) <= 32 and bool(_SETTING_NAME.fullmatch(key))


def join(path: str, label: str) -> str:
    if not label or not path or label[0] in ".[{":
        return path + label
    return f"{path} → {label}"


class Deferred:
    """Stands for `rule(target, detail, scope)`, which the walk works out once."""

    __slots__ = ("detail", "rule", "target")

    def __init__(self, rule: Callable[..., Any], target: Any, detail: Hashable = None) -> None:
        self.rule, self.target, self.detail = rule, target, detail


class IfReadable:
    """A part that counts as far as it can be read. Only for state that something vouches for."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class Ignoring:
    """A part, without certain captured variables. An `Editor` among them sees all below it."""

    __slots__ = ("value", "variables")

    def __init__(self, value: Any, variables: frozenset[Hashable]) -> None:
        self.value, self.variables = value, variables
