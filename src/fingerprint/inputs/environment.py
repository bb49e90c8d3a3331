"""Environment variables that project code reads or sets, or has a library read or set for it."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from .callers import Caller
from .events import HINTED, MADE, READ, VARIABLE, VARIABLES
from .reporting import Reporter, notice, observed
from .taps import wrap

# These pass on what their caller asks for.
_MESSENGERS = frozenset({"os", "collections.abc", "_collections_abc", "copy"})
# Compiled code has no frame, so what it asks for seems to be asked for by its caller.
_READ_BY_CYTHON = frozenset({"PYARROW_IGNORE_TIMEZONE"})


class _Scan(threading.local):
    """The names that a library last got by going through the environment, by their identity."""

    def __init__(self) -> None:
        self.names: dict[Any, Any] = {}


_scan = _Scan()


def _is_direct(caller: Caller) -> bool:
    # subprocess and shutil ask os.get_exec_path on their own account, and are on the stack too.
    return caller.is_project and caller.modules() <= _MESSENGERS


def _is_for_project(caller: Caller, key: Any, name: str) -> bool:
    """A library that reads a variable on its own account has the name in its code."""
    if name.startswith("FINGERPRINT_"):
        return False
    if name in _READ_BY_CYTHON:
        return caller.project is not None and name in _spelled(caller.project.f_code)
    if _is_direct(caller):
        return True
    if _scan.names.get(key) is key:
        return False
    if caller.is_project and {"expanduser", "getuser"} & set(caller.functions):
        return True
    return not any(
        name.upper() in _spelled(frame.f_code) or name.upper() in _defined(frame.f_globals)
        for frame in caller.frames
    )


def _texts(values: Iterable[Any], depth: int = 3) -> Iterator[str]:
    for value in values:
        cls = type(value)
        if cls is str:
            yield value.upper()
        elif cls is CodeType:
            yield from _texts(value.co_consts, depth)
        elif depth and cls in (tuple, frozenset, list, set, dict) and len(value) < 1000:
            yield from _texts([*value, *(value.values() if cls is dict else ())], depth - 1)


@functools.lru_cache(maxsize=1024)
def _spelled(code: CodeType) -> frozenset[str]:
    return frozenset(_texts(code.co_consts))


_by_module: dict[str, frozenset[str]] = {}


def _defined(namespace: dict[str, Any]) -> frozenset[str]:
    """The names among a module's constants, and not in any table that it may have filled since."""
    module = namespace["__name__"]
    if module not in _by_module:
        constants = [value for name, value in list(namespace.items()) if name.isupper()]
        _by_module[module] = frozenset(_texts(constants))
    return _by_module[module]


def _read(reporter: Reporter, key: Any) -> None:
    name = os.fsdecode(key)
    if _is_for_project(reporter.caller, key, name):
        reporter.send(observed(READ, VARIABLE, name))
    elif name == "HOME" and "expanduser" in reporter.caller.functions:
        reporter.send(observed(HINTED, VARIABLE, name))


def _written(reporter: Reporter, key: Any) -> None:
    name = os.fsdecode(key)
    if _is_for_project(reporter.caller, key, name):
        reporter.send(observed(MADE, VARIABLE, name))


def read_names(reporter: Reporter) -> None:
    """The call depends on which variables there are."""
    waivers = [waiver for listener in reporter.listeners for waiver in listener.waivers]
    left_out = sorted(waiver[1:] for waiver in waivers if waiver.startswith("$"))
    reporter.send(observed(READ, VARIABLES, " ".join(["*", *left_out])))


def _scanned(reporter: Reporter, keys: list[Any]) -> None:
    if _is_direct(reporter.caller):
        read_names(reporter)


def install() -> None:
    environment = type(os.environ)

    @wrap(environment, "__getitem__")
    def get(method: Callable[..., Any], self: Any, key: Any) -> Any:
        notice(_read, sys._getframe(), key)
        return method(self, key)

    def put(method: Callable[..., Any], self: Any, key: Any, *value: Any) -> Any:
        notice(_written, sys._getframe(), key)
        return method(self, key, *value)

    wrap(environment, "__setitem__")(put)
    wrap(environment, "__delitem__")(put)

    @wrap(environment, "__iter__")
    def scan(method: Callable[..., Any], self: Any) -> Iterator[Any]:
        keys = list(method(self))
        notice(_scanned, sys._getframe(), keys)
        _scan.names = {key: key for key in keys}
        return (key for key in keys)
