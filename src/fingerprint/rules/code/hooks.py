"""What a library's rule can say about that library's functions and modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from ...hashing.registry import load_rules

WrapperRule = Callable[[FunctionType], Any]
StateRule = Callable[[], Mapping[str, Any]]
Getter = Callable[[Any, str], Any]

_getter_rules: dict[str, Getter] = {}
_wrapper_rules: dict[str, WrapperRule] = {}
_state_rules: dict[str, StateRule] = {}


def wrapper_rule(package: str) -> Callable[[WrapperRule], WrapperRule]:
    """Add a rule that sees each Python function defined in a top-level package.

    It returns the value or node that stands for the function, or None to leave it as it is.
    """

    def add(function: WrapperRule) -> WrapperRule:
        _wrapper_rules[package] = function
        return function

    return add


def state_rule(package: str) -> Callable[[StateRule], StateRule]:
    """Add a rule for state that counts wherever a module or function of a top-level package does.

    It returns parts by label, and none while the package is as it was imported: a key must not
    depend on whether a function's `import` has run yet.
    """

    def add(function: StateRule) -> StateRule:
        _state_rules[package] = function
        return function

    return add


def getter_rule(name: str) -> Callable[[Getter], Getter]:
    """Add a rule for a library's property or `__getattr__`, named "package.Class.function".

    Given the object and the attribute's name, it returns what the getter would, or ABSENT.
    """

    def add(function: Getter) -> Getter:
        _getter_rules[name] = function
        return function

    return add


def known_getter(function: Any) -> Getter | None:
    if type(function) is not FunctionType:
        return None
    package = _seen(str(function.__globals__.get("__name__")))
    return _getter_rules.get(f"{package}.{function.__code__.co_qualname}")


def stands_for(function: FunctionType, module: str) -> Any:
    found = _wrapper_rules.get(_seen(module))
    return found(function) if found else None


def package_state(module: str) -> Mapping[str, Any]:
    package = _seen(module)
    found = _state_rules.get(package)
    return found() if found and package in sys.modules else {}


def _seen(module: str) -> str:
    """A module's top-level package. Its rules are loaded, unless that would import it."""
    package = module.partition(".")[0]
    if package in sys.modules:
        load_rules(package)
    return package
