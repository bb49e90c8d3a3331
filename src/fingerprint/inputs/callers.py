"""On whose account something happened, read from the stack."""

from __future__ import annotations

import functools
import os
import pathlib
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..bytecode.summary import parameters
from ..origins.libraries import OURSELVES, STANDARD, library_of_namespace
from ..rules.files import File
from .events import Site

# What these do, and what they have others do, is never about the user's data.
_QUIET_MODULES = frozenset(
    """
    inspect traceback warnings _py_warnings mimetypes platform sysconfig ssl uuid netrc
    zoneinfo._tzpath zoneinfo._common ctypes.util importlib.metadata importlib_metadata pdb bdb
    filelock._api multiprocessing.queues multiprocessing.connection multiprocessing.spawn
    multiprocessing.util multiprocess.queues multiprocess.connection multiprocess.spawn
    multiprocess.util joblib.externals.loky.backend.spawn coverage.control
    """.split()
)
_QUIET_FUNCTIONS = frozenset(
    {("tempfile", "_gettempdir"), ("shutil", "which"), ("gettext", "find")}
)
_OUR_KEYS = tuple(
    f"fingerprint.{name}" for name in "hashing rules origins explain pickling store".split()
)
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib", "zipimport")

# Readers whose arguments say all that they read. What they do inside is their own affair.
opaque: set[tuple[str, str]] = set()


class Caller:
    """The frames between an event and the nearest project code, innermost first."""

    def __init__(self, frames: list[FrameType], project: FrameType | None, by_library: bool):
        self.frames, self.project = frames, project
        # Whether project code did it itself, or through the standard library alone.
        self.is_project = project is not None and not by_library
        self.functions = [frame.f_code.co_name for frame in frames]

    @property
    def names(self) -> frozenset[str]:
        """The attributes and globals that the project's function uses."""
        return _names_in(self.project.f_code) if self.project else frozenset()

    def modules(self) -> set[str]:
        return {frame.f_globals.get("__name__", "") for frame in self.frames}

    def given(self) -> Iterator[str]:
        """The paths, and other strings, that project code passed to the library."""
        if self.frames:
            entry = self.frames[-1]
            variables = entry.f_locals
            yield from paths_in([variables.get(name) for name in parameters(entry.f_code)])


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    nested = [_names_in(constant) for constant in code.co_consts if type(constant) is CodeType]
    return frozenset(code.co_names).union(*nested)


def paths_in(value: Any, depth: int = 3) -> Iterator[str]:
    """Looks only at types whose use changes nothing."""
    cls = type(value)
    if issubclass(cls, (str, pathlib.PurePath, File, os.DirEntry)):
        if text := os.fsdecode(value):
            yield str.__str__(text)
    elif depth and issubclass(cls, (list, tuple, set, dict)):
        for item in list(dict.values(value) if issubclass(cls, dict) else value):
            yield from paths_in(item, depth - 1)


def caller_of(frame: FrameType | None, imports: bool = False) -> Caller | None:
    """None if it is nobody's input: a library's import, a traceback, or our own work.

    With `imports`, the import system may be acting for the project.
    """
    frames: list[FrameType] = []
    by_library = False
    while frame is not None:
        namespace = frame.f_globals
        library = library_of_namespace(namespace)
        if library is None:
            return Caller(frames, frame, by_library)
        module = namespace["__name__"]
        if library is OURSELVES:
            if module.startswith(_OUR_KEYS):
                return None
            if not module.startswith(__package__):
                break  # the cached function is itself a library's
        elif module.startswith(_IMPORT_SYSTEM):
            if not imports or by_library:
                return None
        else:
            name = frame.f_code.co_name
            function = module, name
            if module in _QUIET_MODULES or function in _QUIET_FUNCTIONS or function in opaque:
                return None
            if module != "linecache" and frames and frames[-1].f_globals["__name__"] == "linecache":
                return None  # a library shows lines of code; the project may read lines of data
            if name == "<module>" and module != "runpy":
                return None
            by_library = by_library or library is not STANDARD
            frames.append(frame)
        frame = frame.f_back
    return Caller(frames, None, by_library)


def site_of(code: CodeType) -> Site:
    return code.co_filename, code.co_firstlineno


def running_sites() -> frozenset[Site]:
    found = set()
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        found.add(site_of(frame.f_code))
        frame = frame.f_back
    return frozenset(found)
