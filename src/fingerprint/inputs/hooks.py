"""Installs the hooks, on the first miss. Until then, nothing in the process is touched."""

from __future__ import annotations

import importlib._bootstrap
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..report import log
from . import arguments, commands, environment, filesystem, modules, workers
from .context import live, unwatched
from .entries import on_entry
from .libraries import ON_IMPORT
from .reporting import notice

_EVENTS = filesystem.EVENTS | commands.EVENTS | modules.EVENTS
_waiting: dict[str, Callable[[Any], None]] = dict(ON_IMPORT)
_installing = threading.RLock()
_installed = False


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if live and event in _EVENTS:
        notice(_EVENTS[event], sys._getframe().f_back, *args)


def install() -> None:
    global _installed
    if _installed:
        return
    with _installing, unwatched():
        if not _installed:
            sys.addaudithook(_audit)
            for part in (filesystem, environment, modules, workers, arguments):
                part.install()
            # An import ends by leaving this lock, so a library is tapped before it can be used.
            lock = importlib._bootstrap._ModuleLockManager  # type: ignore[attr-defined]
            on_entry(lock.__exit__, _import_ending)
            tap_loaded()
            _installed = True


def prepare() -> None:
    """For when a watch begins, in a worker too."""
    install()
    arguments.resume()


workers.preparations.append(prepare)


def tap_loaded() -> None:
    for name in _waiting.keys() & sys.modules.keys():
        _tap(name)


def _import_ending(frame: FrameType) -> None:
    name = frame.f_locals["self"]._name
    if name in _waiting:
        _tap(name)


def _tap(name: str) -> None:
    module = sys.modules.get(name)
    if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
        return
    if follow := _waiting.pop(name, None):
        with unwatched():
            try:
                follow(module)
            except (AttributeError, ImportError):  # another version, or a namesake in the project
                log.debug("cannot follow all that %s reads", name, exc_info=True)
