"""Objects that a module holds under a name, and that code tells apart by identity.

A copy of `_UNSET = object()` is not `_UNSET`, so such an object is pickled as its name. Stored
pickles name `sentinel` and `named_or_copy`, which cannot move.
"""

from __future__ import annotations

import contextlib
import copyreg
import importlib
import pickle
import sys
import threading
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ..hashing.errors import UnhashableError
from ..hashing.graph import build
from ..hashing.scalars import SCALARS
from ..origins.libraries import exported, library_of_module, namespace_of
from ..rules.reading import state_of
from ..rules.sentinels import is_marker_class

_CODE = (FunctionType, BuiltinFunctionType, ModuleType, property, classmethod, staticmethod)
# By id, since a class need not be hashable.
_NOT_INDEXED = frozenset(map(id, (*SCALARS, list, tuple, dict, set, frozenset, *_CODE)))


class _Index:
    """Where objects were seen, by id. It keeps none alive, so each answer is checked."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[str, str]] = {}
        self._sizes: dict[str, int] = {}
        self._modules = 0

    def name_of(self, obj: Any) -> tuple[str, str] | None:
        if self._modules != len(sys.modules):
            self._update()
        if not self._holds(obj) and is_marker_class(type(obj)) and not state_of(obj):
            self._update()  # a script goes on defining names after it is listed
        return self._names[id(obj)] if self._holds(obj) else None

    def _holds(self, obj: Any) -> bool:
        name = self._names.get(id(obj))
        return name is not None and exported(*name) is obj

    def _update(self) -> None:
        modules = sys.modules.copy()
        # Modules are listed as they finish loading, so the first to hold an object made it.
        for title in sorted(modules, key=lambda title: title in ("__main__", "__mp_main__")):
            if issubclass(type(modules[title]), ModuleType):
                namespace = namespace_of(modules[title])
                if self._sizes.get(title) != (size := len(namespace)):
                    self._add(title, "", namespace.copy())
                    self._sizes[title] = size
        self._modules = len(modules)

    def _add(self, module: str, prefix: str, namespace: dict[str, Any]) -> None:
        for name, value in namespace.items():
            cls = type(value)
            if id(cls) in _NOT_INDEXED or type(name) is not str or name.startswith("__"):
                continue
            if issubclass(cls, type):
                members = type.__getattribute__(value, "__dict__")
                if not prefix and members.get("__module__") == module:
                    self._add(module, f"{name}.", members.copy())
            elif not self._holds(value):
                self._names[id(value)] = module, prefix + name


_index = _Index()
_copying = threading.local()


def reduce(obj: Any, dumps: Callable[[Any], bytes]) -> Any:
    """`dumps` pickles a copy, for a process in which the name stands for something else."""
    cls: Any = type(obj)
    by_identity = cls.__eq__ is object.__eq__
    name = _index.name_of(obj) if by_identity or not state_of(obj) else None
    copying = vars(_copying).setdefault("ids", set())
    if name is None or id(obj) in copying:
        return NotImplemented
    recipe = obj.__reduce_ex__(5) if cls not in copyreg.dispatch_table else ()
    if recipe == (vars(copyreg)["__newobj__"], (cls,), None, None, None):  # it has no state
        return sentinel, name
    if isinstance(recipe, str) or not by_identity:
        return NotImplemented
    if library_of_module(name[0]) is None:  # the project's own may have been bound by this call
        return NotImplemented
    copying.add(id(obj))
    try:
        return named_or_copy, (*name, dumps(obj))
    finally:
        copying.remove(id(obj))


def sentinel(module: str, name: str) -> Any:
    importlib.import_module(module)
    if (found := exported(module, name)) is None:
        raise pickle.UnpicklingError(f"{module} has no {name}")
    return found


def named_or_copy(module: str, name: str, pickled: bytes) -> Any:
    """A library may bind such a name as it runs, so the object must still be what it was."""
    copy = pickle.loads(pickled)
    with contextlib.suppress(ImportError, pickle.UnpicklingError, UnhashableError):
        found = sentinel(module, name)
        if build(found, ordered=True).key == build(copy, ordered=True).key:
            return found
    return copy
