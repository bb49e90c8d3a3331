"""Shows that the commonest rules would answer as before, far more quickly than by asking them.

It repeats each look-up that `functions.py` and `modules.py` make for a simple function or a
library's module, and so must grow with them. For anything else it declines, and the rule is asked.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from operator import call, is_
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ...bytecode.summary import summarise
from ...bytecode.usage import Paths
from ...hashing.node import Deferred
from ...hashing.registry import PLAIN
from ...origins.libraries import OURSELVES, Library, library_of_namespace, namespace_of
from ..reading import ABSENT
from .attributes import grouped
from .closures import contents, defaults
from .hooks import package_state
from .modules import module_view

_OF_A_FUNCTION = ("__code__", "__name__", "__defaults__", "__kwdefaults__", "__dict__")
_OF_A_NOTEBOOK = ("__builtin__", "get_ipython")


class Witness:
    def __init__(self) -> None:
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._libraries: dict[int, Library | None] = {}  # by the id of a namespace

    def holds(self) -> bool:
        return all(map(is_, map(call, self._reads), self._values))

    def vouches_for(self, obj: Any) -> bool:
        """Before its rule is asked: whether `holds` will see any change to the answer."""
        cls = type(obj)
        if cls is FunctionType:
            return self._function(obj)
        if cls is ModuleType:
            return self._library_module(obj)
        if cls is Deferred:
            return obj.rule is module_view and self._library_view(obj.target, obj.detail[0])
        return cls in (re.Pattern, Library, frozenset)

    def _read(self, function: Callable[..., Any], *args: Any) -> Any:
        self._reads.append(partial(function, *args))
        self._values.append(function(*args))
        return self._values[-1]

    def _variable(self, namespace: Mapping[str, Any], name: str) -> Any:
        return self._read(namespace.get, name, ABSENT)

    def _library(self, namespace: Mapping[str, Any]) -> Library | None:
        if id(namespace) not in self._libraries:
            self._libraries[id(namespace)] = self._read(library_of_namespace, namespace)
        return self._libraries[id(namespace)]

    def _function(self, function: Any) -> bool:
        namespace = function.__globals__
        if self._library(namespace) or type(namespace) is not dict:
            return False
        code, _, _, keywords, attributes = (
            self._read(getattr, function, name) for name in _OF_A_FUNCTION
        )
        summary = summarise(code)
        if keywords is not None or self._read(bool, attributes):
            return False
        if summary.sees_globals or summary.queries or summary.imports or summary.imports_by_name:
            return False
        for name in _OF_A_NOTEBOOK:
            self._read(namespace.__contains__, name)
        held = [value for _, value in defaults(function)]
        held += (self._read(contents, cell) for cell in function.__closure__ or ())
        for name in summary.globals:
            own = self._variable(namespace, name)
            hidden = self._variable(function.__builtins__, name)
            held.append(hidden if own is ABSENT else own)
            self._variable(vars(builtins), name)
        return all(self._is_simple(value, bool(summary.mentions)) for value in held)

    def _is_simple(self, value: Any, methods_are_called: bool) -> bool:
        """Whether its identity settles what the function that holds it makes of it."""
        cls = type(value)
        if value is ABSENT or cls in PLAIN or cls in (re.Pattern, BuiltinFunctionType, type):
            return True
        # Through a library, a method's name may lead to a patch on any of that library's classes.
        if cls is FunctionType:
            return not (methods_are_called and self._library(value.__globals__))
        if cls is ModuleType:
            self._read(type, value)
            return not (methods_are_called and self._library(namespace_of(value)))
        return False

    def _library_module(self, module: ModuleType) -> bool:
        namespace = namespace_of(module)
        if self._read(type, module) is not ModuleType or not self._library(namespace):
            return False
        return not self._read(_has_state, self._variable(namespace, "__name__"))

    def _library_view(self, module: ModuleType, paths: Paths) -> bool:
        namespace = namespace_of(module)
        if self._read(type, module) is not ModuleType or not self._library(namespace):
            return False
        self._variable(namespace, "__name__")
        return all(self._member(namespace, *group) for group in grouped(paths).items())

    def _member(self, namespace: Mapping[str, Any], name: str, rest: Paths) -> bool:
        value = self._variable(namespace, name)
        cls = type(value)
        if cls is ModuleType:
            is_its_own = self._library(namespace_of(value)) == self._library(namespace)
            return is_its_own and self._library_view(value, rest)
        if cls is FunctionType:
            self._read(getattr, value, "__name__")
            return self._library(value.__globals__) not in (None, OURSELVES)
        if cls is BuiltinFunctionType:
            home = self._read(sys.modules.get, self._read(getattr, value, "__module__"))
            return type(home) is ModuleType and self._library(namespace_of(home)) is not None
        return cls in PLAIN


def _has_state(module: str) -> bool:
    return bool(package_state(module))
