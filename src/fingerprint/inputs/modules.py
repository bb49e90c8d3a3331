"""Project code that a call reaches by name: through a pickle, a dotted path or a file."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..origins.libraries import library_of_module, locate
from .callers import caller_of
from .context import live
from .entries import on_entry
from .events import CODE, HINTED, READ, SETTING, SOURCE, Event
from .reporting import Reporter, notice, observed
from .taps import Arguments, tap

_importer = functools.partial(caller_of, imports=True)


def reached(reporter: Reporter, name: str) -> None:
    """`name` is `module:attribute`, or just dotted."""
    name = name.replace("__mp_main__", "__main__")
    module = name.partition(":")[0]
    top = module.partition(".")[0]
    if not reporter.first_time(CODE, name):
        return
    if module in sys.modules or top in sys.stdlib_module_names:
        exists, library = True, library_of_module(module)
    else:
        exists, library = locate(module)
    if library or (module not in sys.modules and top in sys.stdlib_module_names):
        reporter.send(Event(HINTED, SETTING, top))
    elif name == "__main__" or _path_has_changed(reporter):
        # A check could not find it as the call did. If it is loaded later, that is noticed.
        if file := getattr(sys.modules.get(module), "__file__", None):
            reporter.read(file, SOURCE)
    elif exists or reporter.caller.is_project:  # libraries try many optional imports
        reporter.send(observed(READ, CODE, name))


def _path_has_changed(reporter: Reporter) -> bool:
    return any(listener.search_path not in (None, sys.path) for listener in reporter.listeners)


def _imported(reporter: Reporter, arguments: Arguments) -> None:
    name, package = arguments.positional
    if "resolve_name" not in reporter.caller.functions and (package or name[:1] != "."):
        reached(reporter, importlib.util.resolve_name(name, package))


def resolved(reporter: Reporter, arguments: Arguments) -> None:
    if isinstance(arguments.first, str) and arguments.first:
        reached(reporter, arguments.first)


def _loading(frame: FrameType) -> None:
    if live:
        notice(_loaded, frame, frame, find=_importer)


def _loaded(reporter: Reporter, frame: FrameType) -> None:
    if path := getattr(frame.f_locals["self"], "path", None):
        reporter.read(path, SOURCE)


def _asked_for_data(frame: FrameType) -> None:
    if live and frame.f_back and frame.f_back.f_code.co_name != "get_code":
        path = frame.f_locals["path"]
        notice(lambda reporter: reporter.read(path), frame, find=_importer)


def _unpickled(reporter: Reporter, module: Any, name: Any) -> None:
    reached(reporter, f"{module}:{name}")


EVENTS: dict[str, Callable[..., None]] = {"pickle.find_class": _unpickled}


def install() -> None:
    tap(importlib, "import_module", _imported)
    tap(pkgutil, "resolve_name", resolved)
    on_entry(importlib.machinery.SourceFileLoader.get_code, _loading)
    on_entry(importlib.machinery.SourceFileLoader.get_data, _asked_for_data)
