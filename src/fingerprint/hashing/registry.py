"""Which rule describes which type."""

from __future__ import annotations

import abc
import functools
import importlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from .scalars import SCALARS

if TYPE_CHECKING:
    from .walk import Scope

# A rule returns a node, or another value that has the same key as the object.
Rule = Callable[[Any, "Scope"], Any]
R = TypeVar("R", bound=Rule)
F = TypeVar("F", bound=Callable[[Any], Any])

PLAIN = SCALARS | {list, tuple, dict, set, frozenset}

# Each may replace the built-in rule for a class, once for each key.
amendments: list[Callable[[type, Rule], Rule]] = []

_built_in: dict[type | str, Rule] = {}
_users: dict[type, Callable[[Any], Any]] = {}
_modules: dict[str, list[str]] = {}


def rule(*types: type | str) -> Callable[[R], R]:
    """Add a built-in rule for these types and their subclasses.

    A type that is slow to import can be named as "top_level_package.ClassName", and one whose
    module has no fixed name as "ClassName".
    """

    def add(function: R) -> R:
        _built_in.update(dict.fromkeys(types, function))
        built_in_rule.cache_clear()
        return function

    return add


def load_on_sight(package: str, module: str) -> None:
    """Import a module of rules when a type, function or module of `package` first turns up."""
    _modules.setdefault(package, []).append(module)


def load_rules(package: str) -> None:
    if modules := _modules.get(package):
        for module in modules:
            importlib.import_module(module)
        _modules.pop(package, None)  # only now, or another thread could miss its rules


def register(cls: type) -> Callable[[F], F]:
    """Decorate a function that returns the value which stands for an instance of `cls`.

    The rule applies at any depth and to subclasses. The object's class still counts.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register() takes a class, as in @register(MyClass), not {cls!r}")
    if cls in PLAIN or cls is object:
        raise TypeError(f"{cls.__name__} is plain data and cannot take a rule; use a subclass")

    def add(function: F) -> F:
        _users[cls] = function
        return function

    return add


def users_rule(cls: type) -> Callable[[Any], Any] | None:
    """The nearest registered rule or `__fingerprint__` method."""
    for base in cls.__mro__:
        if base in _users:
            return _users[base]
        if "__fingerprint__" in base.__dict__:
            return _call_own_rule if base.__dict__["__fingerprint__"] is not None else None
    if _users and cls not in PLAIN:
        for base, function in list(_users.items()):
            if isinstance(base, abc.ABCMeta) and issubclass(cls, base):
                return function
    return None


def any_users_rule(classes: Iterable[type]) -> bool:
    """For built-in classes, which cannot be given a `__fingerprint__` method."""
    return bool(_users) and any(map(users_rule, classes))


def _call_own_rule(obj: Any) -> Any:
    return obj.__fingerprint__()


@functools.lru_cache(maxsize=1024)
def built_in_rule(cls: type) -> Rule:
    for base in cls.__mro__:
        if base not in _built_in:
            package = str(base.__module__).partition(".")[0]
            load_rules(package)
            for name in (f"{package}.{base.__name__}", base.__name__):
                if name in _built_in:
                    return _built_in[name]
        if base in _built_in:
            return _built_in[base]
    raise AssertionError("the built-in rules are not loaded")


def load_rules_for(cls: type) -> None:
    built_in_rule(cls)
