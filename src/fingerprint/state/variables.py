"""Variables by identity: globals, cells, defaults and attributes, and where a graph holds them."""

from __future__ import annotations

import contextlib
import inspect
import threading
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from ..bytecode.places import Place
from ..hashing import kinds
from ..hashing.node import Node
from ..origins.libraries import library_of_class, namespace_of
from ..rules.reading import ABSENT, class_attribute, instance_dict

# Nodes whose parts are the attributes of their object.
WHOLE_OBJECTS = frozenset({kinds.OBJECT, kinds.TOKENIZER, kinds.REDUCED})
HOLDERS = WHOLE_OBJECTS | {kinds.VIEW, kinds.CLASS, kinds.MODULE}
_DEFAULT = "default of "


class Variable:
    """`holder` is a module's globals, a cell, the function that has the default, or an object."""

    __slots__ = ("holder", "ident", "name", "where")

    def __init__(self, where: str, holder: Any, name: str) -> None:
        self.where, self.holder, self.name = where, holder, name
        self.ident = id(holder), name

    @property
    def place(self) -> Place:
        return Place(self.where, self.name)

    @property
    def is_per_thread(self) -> bool:
        return issubclass(type(self.holder), threading.local)

    def get(self) -> Any:
        """What the holder itself has, or ABSENT. None of its code runs."""
        holder, name = self.holder, self.name
        if self.where == "global":
            return holder.get(name, ABSENT)
        if name == "__class__" and self.where == "attr":
            return type(holder)
        if self.where == "local":
            return inspect.signature(holder, follow_wrapped=False).parameters[name].default
        with contextlib.suppress(ValueError, AttributeError):  # never assigned
            if self.where == "free":
                return holder.cell_contents
            if slot := self._slot():
                return slot.__get__(holder)
            own = vars(holder) if issubclass(type(holder), type) else self._attributes()
            return own.get(name, ABSENT)
        return ABSENT

    def seen(self) -> Any:
        """What code gets when it reads the variable, which may come from a class."""
        value = self.get()
        if value is ABSENT and self.where == "attr" and not self._slot():
            is_class = issubclass(type(self.holder), type)
            return class_attribute(self.holder if is_class else type(self.holder), self.name)
        return value

    def set(self, value: Any) -> None:
        """ABSENT deletes it."""
        holder, name = self.holder, self.name
        if value is ABSENT and self.get() is ABSENT:
            return
        if self.where == "free":
            name = "cell_contents"
        elif self.where == "global" or self._is_in_a_dict():
            own: Any = holder if self.where == "global" else self._attributes()
            if value is ABSENT:
                own.pop(name)
            else:
                own.update({name: value})
            return
        base: Any = type if issubclass(type(holder), type) else object
        if value is ABSENT:
            base.__delattr__(holder, name)
        else:
            base.__setattr__(holder, name, value)

    def _attributes(self) -> Mapping[str, Any]:
        if not self.is_per_thread:
            return instance_dict(self.holder)
        found: Mapping[str, Any] = threading.local.__getattribute__(self.holder, "__dict__")
        return found

    def _is_in_a_dict(self) -> bool:
        return not (self.name == "__class__" or self._slot() or issubclass(type(self.holder), type))

    def _slot(self) -> MemberDescriptorType | None:
        member = class_attribute(type(self.holder), self.name)
        return member if type(member) is MemberDescriptorType else None


def attribute(subject: Any, name: str) -> Variable:
    """The variable behind `subject.name`. The subject may be a module's globals."""
    if type(subject) is dict:
        return Variable("global", subject, name)
    if issubclass(type(subject), ModuleType):
        return Variable("global", namespace_of(subject), name)
    return Variable("attr", subject, name)


def is_the_projects(obj: Any) -> bool:
    """Whether the project's code decides which attributes it has, as for a `SimpleNamespace`."""
    library = library_of_class(obj if issubclass(type(obj), type) else type(obj))
    return library is None or library.standard


def captured(function: FunctionType, name: str) -> Variable:
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return Variable("free", function.__closure__[free.index(name)], name)
    return Variable("global", function.__globals__, name)


def variables(node: Node, subject: Any) -> Iterator[tuple[int, Variable]]:
    """The parts of a node that are variables, with their positions."""
    if node.kind == kinds.FUNCTION:
        for position, label in enumerate(node.labels or ()):
            if label.startswith(_DEFAULT):
                yield position, Variable("local", subject, label.removeprefix(_DEFAULT))
            elif label.startswith("."):
                yield position, Variable("attr", subject, label[1:])
            elif label != "import" and label.isidentifier() and node.names:
                part = node.values[position]
                if type(part) is not Node or part.kind != kinds.IGNORED:
                    yield position, captured(subject, node.names[position])
    elif node.kind in HOLDERS:
        for position, label in enumerate(node.labels or ()):
            name = label[1:].removesuffix(" (value)")
            if label[:1] == "." and name.isidentifier() and name not in omitted(node):
                yield position, on_object_or_class(subject, name)
    elif node.kind == kinds.LIBRARY_FUNCTION:
        free = subject.__code__.co_freevars
        for position, label in enumerate(node.labels or ()):
            if label in free:
                yield position, captured(subject, label)
    else:
        yield from vars(node).get("variables", {}).items()


def omitted(node: Node) -> Collection[str]:
    """The attributes that `ignore=` or a rule has declared of no account."""
    names: Collection[str] = vars(node).get("omitted", ())
    return names


def on_object_or_class(subject: Any, name: str) -> Variable:
    """A container that a class supplies is one variable, whichever instance it is read from."""
    variable = attribute(subject, name)
    if variable.where == "attr" and variable.get() is ABSENT:
        cls = subject if issubclass(type(subject), type) else type(subject)
        for base in cls.__mro__:
            if name in vars(base):
                shared = issubclass(type(vars(base)[name]), (list, dict))
                return Variable("attr", base, name) if shared else variable
    return variable
