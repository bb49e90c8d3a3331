"""Which columns of its row or batch a function reads, and so depends on."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Callable, Iterator, MutableMapping
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ..bytecode.operations import Operation, Program
from ..hashing.registry import rule
from ..hashing.scalars import SCALARS
from ..rules.code.attributes import project_function
from ..rules.reading import class_attribute


class View(NamedTuple):
    """What a unit depends on. Its text is stored data."""

    columns: tuple[str, ...]
    names: bool = False  # which columns there are, and their order
    removed: bool = False  # which of these columns `remove_columns` names

    @property
    def text(self) -> str:
        return json.dumps([self.names, self.removed, *self.columns])

    @classmethod
    def of(cls, text: str) -> View:
        names, removed, *columns = json.loads(text)
        return cls(tuple(columns), names, removed)


class Reading:
    __slots__ = ("added", "everything", "is_edited", "mutable", "names", "values")

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}  # as they were first read
        self.mutable: tuple[tuple[Any, list[Any] | None], ...] = ()  # with a copy, of a list
        self.added: tuple[str, ...] = ()
        self.names = self.everything = self.is_edited = False

    def has_left_the_row(self) -> bool:
        """Whether the row cannot have been changed, so that there is no need to look."""
        if self.is_edited or self.everything:
            return False
        return not self.mutable or all(itertools.starmap(_is_as_copied, self.mutable))


def _is_as_copied(value: Any, copy: list[Any] | None) -> bool:
    if copy is None or len(value) != len(copy):
        return False
    return SCALARS.issuperset(map(type, copy)) and all(map(operator.is_, value, copy))


def _of_everything(name: str) -> Callable[..., Any]:
    def forward(self: Watched, /, *args: Any) -> Any:
        self._reading.everything = True
        return getattr(self._row, name)(*(a._row if type(a) is Watched else a for a in args))

    return forward


class Watched(MutableMapping[str, Any]):
    """Stands for a row or a batch. Any use that is not followed here counts as reading it all."""

    __slots__ = ("_reading", "_row")

    def __init__(self, row: Any, reading: Reading) -> None:
        self._row, self._reading = row, reading

    def __getitem__(self, name: str) -> Any:
        try:
            value = self._row[name]
        except KeyError:
            self._reading.names = True
            raise
        reading = self._reading
        if name not in reading.values:
            reading.values[name] = value
            if type(value) not in SCALARS:
                reading.mutable += ((value, value.copy() if type(value) is list else None),)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self._reading.is_edited = True
        if name not in self._row:
            self._reading.added += (name,)
        self._row[name] = value

    def __delitem__(self, name: str) -> None:
        # One that came and went leaves no trace in the output, yet would remove a real column.
        self._reading.names |= name not in self._row or name in self._reading.added
        self._reading.is_edited = True
        del self._row[name]

    def __contains__(self, name: object) -> bool:
        self._reading.names = True
        return name in self._row

    def __len__(self) -> int:
        self._reading.names = True
        return len(self._row)

    def __iter__(self) -> Iterator[str]:
        self._reading.names = True
        names: Iterator[str] = iter(self._row)
        return names

    def keys(self) -> Any:
        self._reading.names = True
        return self._row.keys()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._row, name)
        self._reading.everything = True
        return found

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._row)


for _name in (
    "items values popitem clear __eq__ __or__ __ror__ __ior__ __repr__ __copy__ __reduce_ex__"
).split():
    setattr(Watched, _name, _of_everything(_name))


@rule(Watched)
def _as_its_row(watched: Watched, scope: Any) -> Any:
    """A row has the same key whether or not it is watched."""
    watched._reading.everything = True
    return watched._row


_FOLLOWED = frozenset({"item", "set item", "delete item", "in", "iterate", "attr", "return"})


def keeps_its_row(function: Any) -> bool:
    """Whether the function hands its first argument to no other code.

    Only then may a `Watched` stand for a plain dict, which native code reads without a trace.
    """
    position = 0
    if type(function) is MethodType:
        function, position = function.__func__, 1
    elif type(function) is not FunctionType:
        function, position = class_attribute(type(function), "__call__"), 1
    if type(function) is not FunctionType or project_function(function) is not function:
        return False
    code = function.__code__
    if code.co_argcount <= position or "locals" in code.co_names:
        return False
    return _is_kept(code, code.co_varnames[position])


def _is_kept(code: CodeType, name: str) -> bool:
    operations = Program(code).operations
    loads = (op for op in operations if op.name in ("local", "free") and op.arg == name)
    inner = (c for c in code.co_consts if type(c) is CodeType and name in c.co_freevars)
    is_outermost = name not in code.co_freevars
    return all(_stays(load, user, is_outermost) for load in loads for user in load.users) and all(
        _is_kept(nested, name) for nested in inner
    )


def _stays(load: Operation, user: Operation, is_outermost: bool) -> bool:
    if user.name == "set item":  # the value comes first
        return user.inputs[0] is not load
    return user.name in _FOLLOWED and (is_outermost or user.name != "return")
