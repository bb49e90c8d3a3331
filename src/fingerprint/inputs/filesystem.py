"""What the standard library does with files: its audit events, and the calls that raise none."""

from __future__ import annotations

import functools
import inspect
import os
import pathlib
import re
import sys
import urllib.parse
from collections.abc import Callable
from typing import Any

from ..rules import files
from ..tables import Recent
from . import places
from .callers import Caller
from .context import is_folder, live
from .events import (
    APPENDED,
    DATABASE,
    DIRECTORY,
    FILE,
    GLOB,
    HINTED,
    LINK,
    LISTING,
    MADE,
    NAMED,
    PRESENCE,
    PROBED,
    READ,
    REMOVED,
    SCRATCH,
    SIZE,
    TIME,
    TOUCHED,
    TREE,
    UPDATED,
    Event,
)
from .guards import only_guards_mkdir
from .measures import SPECIAL
from .reporting import Reporter, notice, observed
from .taps import Arguments, tap

_EXISTENCE = frozenset("exists lexists isfile isdir is_file is_dir stat lstat _stat".split())
_LINKS = frozenset({"islink", "is_symlink"})
_RESOLVING = frozenset({"realpath", "_joinrealpath"})
_GLOBBING = frozenset(
    """
    _iglob _select_from select_wildcard select_recursive select_recursive_step select_exists
    """.split()
)
_TIMES = frozenset("st_mtime st_mtime_ns st_ctime st_ctime_ns st_birthtime".split())
_DATA_WRITERS = frozenset({"pandas", "gzip", "bz2", "lzma", "compression"})
_INHERITED = re.compile(r"/dev/(stdin|fd/\d+)")  # what a shell passes for a pipe
_NO_DIRECTORY = (None, -1)  # as a `dir_fd`


def _opened(reporter: Reporter, path: Any, mode: str | None, flags: int) -> None:
    caller = reporter.caller
    if isinstance(path, int) or _walks_by_descriptor(caller):
        return
    access, path = flags & (os.O_WRONLY | os.O_RDWR), os.fsdecode(path)
    if not access and path.startswith("/dev/") and _INHERITED.fullmatch(path):
        reporter.send(Event(READ, FILE, path, SPECIAL))
    elif not access and not flags & os.O_CREAT:
        reporter.read(path)
    elif is_folder(path):  # so it fails, or makes a file without a name
        return
    elif not is_folder(os.path.dirname(path) or "."):  # so it fails
        reporter.read(os.path.dirname(path), PRESENCE, PROBED)
    elif flags & os.O_APPEND and _writes_data(caller):
        reporter.read(path)
        reporter.write(path, UPDATED)
    elif flags & os.O_EXCL:
        reporter.read(path, PRESENCE, READ if mode and not caller.frames else PROBED)
        if not os.path.lexists(path):
            reporter.write(path)
    elif flags & os.O_TRUNC:
        reporter.write(path)
    elif flags & os.O_APPEND and (access == os.O_WRONLY or _never_seeks(caller)):
        reporter.write(path, APPENDED)
    elif "touch" in caller.functions:
        reporter.write(path, TOUCHED)
    else:
        reporter.read(path)
        reporter.write(path, UPDATED)


def _writes_data(caller: Caller) -> bool:
    """What these append to is no log."""
    return any(module.partition(".")[0] in _DATA_WRITERS for module in caller.modules())


def _never_seeks(caller: Caller) -> bool:
    """Mode "a+" starts at the end, where there is nothing to read."""
    return caller.is_project and "seek" not in caller.names


def _walks_by_descriptor(caller: Caller) -> bool:
    """Its events have names that are relative to a folder which they do not give."""
    return "rmtree" in caller.functions


def _listed(reporter: Reporter, path: Any) -> None:
    caller = reporter.caller
    if isinstance(path, int) or _walks_by_descriptor(caller) or _is_globbing(caller):
        return
    reporter.read(path or ".", LISTING)
    if not caller.frames and "stat" in caller.names:  # a DirEntry asks the system itself
        for name in os.listdir(path or "."):
            _details(reporter, os.path.join(os.fsdecode(path or "."), os.fsdecode(name)))


def _is_globbing(caller: Caller) -> bool:
    return not _GLOBBING.isdisjoint(caller.functions)


def _globbed(reporter: Reporter, pattern: Any, recursive: bool, root: Any, dir_fd: Any) -> None:
    if dir_fd is None:
        root = places.escaped(os.fsdecode(root or ""))
        reporter.read(os.path.join(root, os.fsdecode(pattern)), GLOB)


def _path_globbed(reporter: Reporter, root: pathlib.Path, pattern: Any) -> None:
    frame = reporter.caller.frames[0]
    if frame.f_locals.get("case_sensitive") is False:
        pattern = "**/*"
    below = "**" if frame.f_code.co_name == "rglob" else ""
    reporter.read(os.path.join(places.escaped(str(root)), below, pattern), GLOB)


def _made_folder(reporter: Reporter, path: Any, mode: int, dir_fd: Any) -> None:
    if dir_fd in _NO_DIRECTORY:
        reporter.write(path, TOUCHED, PRESENCE)


_temporaries: Recent[str, bool] = Recent(1024)


def is_temporary(place: str) -> bool:
    """Whether it is, or lies in, something that `tempfile` has lately named."""
    path = pathlib.PurePath(place)
    return any(_temporaries.get(above.as_posix()) for above in (path, *path.parents))


def _made_temporary(reporter: Reporter, path: Any) -> None:
    import tempfile

    _temporaries.set(places.normal(os.fsdecode(path)), True)
    if not reporter.caller.is_project and os.path.dirname(path) == tempfile.gettempdir():
        reporter.write(path, SCRATCH)


def _touched(reporter: Reporter, path: Any, *details: Any) -> None:
    if details[-1] in _NO_DIRECTORY:
        reporter.write(path, TOUCHED)


def _removed(reporter: Reporter, path: Any, dir_fd: Any = None) -> None:
    if dir_fd in _NO_DIRECTORY and not isinstance(path, int):
        reporter.read(path, PRESENCE, PROBED)
        reporter.write(path, REMOVED, TREE)


def _renamed(reporter: Reporter, source: Any, target: Any, *dir_fds: Any) -> None:
    if all(dir_fd in _NO_DIRECTORY for dir_fd in dir_fds):
        reporter.read(source, PRESENCE)
        reporter.write(source, REMOVED, TREE)
        reporter.write(target, MADE, TREE)


def _linked(reporter: Reporter, source: Any, target: Any, *dir_fds: Any) -> None:
    reporter.read(source)
    reporter.write(source, TOUCHED)  # its count of links changes its signature
    reporter.write(target)


def _symlinked(reporter: Reporter, source: Any, target: Any, dir_fd: Any) -> None:
    # What is read through a temporary link would be forgotten with it.
    reporter.name(os.path.join(os.path.dirname(os.fsdecode(target)), os.fsdecode(source)))
    reporter.write(target, UPDATED, LINK)


def _truncated(reporter: Reporter, path: Any, length: int) -> None:
    if length:
        reporter.read(path)
    reporter.write(path, UPDATED if length else MADE)


def _connected(reporter: Reporter, database: Any) -> None:
    name = os.fsdecode(database)
    if name.startswith("file:") and "mode=memory" not in name:
        name = urllib.parse.unquote(urllib.parse.urlsplit(name).path)
        if os.name == "nt" and name[2:3] == ":":  # as in /C:/rows.db
            name = name.removeprefix("/")
    if name and not name.startswith((":memory:", "file:")):
        reporter.read(name, DATABASE)
        if not os.path.exists(name):
            reporter.write(name, MADE, DATABASE)


def _changed_directory(reporter: Reporter, path: Any) -> None:
    if isinstance(path, int) or not os.path.isabs(path):
        reporter.send(observed(READ, DIRECTORY, "."))
    if not reporter.caller.frames:  # the others change back
        reporter.send(Event(MADE, DIRECTORY, "."))


EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.fwalk": lambda reporter, top, *options: reporter.read_all(top),
    "glob.glob/2": _globbed,
    "pathlib.Path.glob": _path_globbed,
    "pathlib.Path.rglob": _path_globbed,
    "os.mkdir": _made_folder,
    "tempfile.mkstemp": _made_temporary,
    "tempfile.mkdtemp": _made_temporary,
    "os.utime": _touched,
    "os.chmod": _touched,
    "os.remove": _removed,
    "os.rmdir": _removed,
    "shutil.rmtree": _removed,
    "os.rename": _renamed,
    "os.link": _linked,
    "os.symlink": _symlinked,
    "os.truncate": _truncated,
    "sqlite3.connect": _connected,
    "os.chdir": _changed_directory,
}


def _asked_status(reporter: Reporter, arguments: Arguments, called: str = "") -> None:
    """`called` is the name of a function that asks natively, and so has no frame."""
    caller, path = reporter.caller, arguments.get(0, "path", "s")
    functions = {*caller.functions, called} - {""}
    if arguments.named.get("dir_fd") is not None or isinstance(path, int):
        return
    if _is_on_the_way(caller, functions):
        return
    if caller.is_project and functions <= {"stat", "lstat"}:
        _details(reporter, path)
    else:
        reporter.read(path, *_meaning(caller, functions))


def _is_on_the_way(caller: Caller, functions: set[str]) -> bool:
    """Whether a status serves something that has an event of its own, or that needs none."""
    if functions & _LINKS and "os" in caller.modules():  # os.walk asks about each folder
        return True
    return bool(functions & _RESOLVING) or _is_globbing(caller) or _walks_by_descriptor(caller)


def _meaning(caller: Caller, functions: set[str]) -> tuple[str, str]:
    """The kind of input that a status was asked for, and how surely the result depends on it."""
    how = READ if caller.is_project else PROBED
    if functions & _LINKS:
        return LINK, how
    if "getsize" in functions:
        return SIZE, how
    if functions & {"getmtime", "getctime"} and caller.is_project:
        return TIME, READ
    if "getmtime" in functions or caller.modules() & {"filecmp", "linecache"}:
        return FILE, PROBED  # it may hold the content, and ask if that is current
    frame = caller.project
    if not caller.is_project or not frame or not functions <= _EXISTENCE:
        return PRESENCE, PROBED
    return PRESENCE, PROBED if only_guards_mkdir(frame.f_code, frame.f_lasti) else READ


def _details(reporter: Reporter, path: Any) -> None:
    """A whole status went to project code. If that uses just the size, a touch costs no miss."""
    fields = {name for name in reporter.caller.names if name.startswith("st_")}
    reporter.read(path, PRESENCE)
    if not fields or "st_size" in fields:
        reporter.read(path, SIZE)
    if not fields or fields & _TIMES:
        reporter.read(path, TIME)


def _asked_access(reporter: Reporter, arguments: Arguments) -> None:
    if not reporter.caller.frames:
        reporter.read(arguments.get(0, "path"), PRESENCE)


def _asked_link(reporter: Reporter, arguments: Arguments) -> None:
    reporter.read(arguments.get(0, "path"), LINK)


def _asked_directory(reporter: Reporter, arguments: Arguments) -> None:
    caller = reporter.caller
    told = caller.is_project and caller.modules() <= _PATH_MODULES
    how = READ if told and "relpath" not in caller.functions else HINTED
    reporter.send(observed(how, DIRECTORY, "."))


def _made_absolute(reporter: Reporter, arguments: Arguments) -> None:
    if not os.path.isabs(arguments.first):
        _asked_directory(reporter, arguments)


_PATH_MODULES = frozenset("posixpath ntpath pathlib pathlib._local pathlib._abc".split())


def _announced(path: str, cls: type) -> None:
    """A `File` was made or used, or a nested call put the content of a `Path` in its key."""
    if live:
        notice(_used, sys._getframe(), path, cls, find=lambda frame: Caller([], frame, False))


def _used(reporter: Reporter, path: str, cls: type) -> None:
    if cls is files.File:
        if reporter.first_time(path):
            reporter.declared(path)
    elif os.path.isfile(path):
        reporter.read(path, FILE, NAMED)
    else:
        reporter.read(path, PRESENCE, PROBED)


def install() -> None:
    tap(os, "stat lstat", _asked_status)
    tap(os, "access", _asked_access)
    tap(os, "readlink", _asked_link)
    tap(os, "getcwd", _asked_directory)
    if os.name == "nt":  # where these ask the system themselves
        tap(os.path, "abspath", _made_absolute)
        for name in ("exists", "lexists", "isfile", "isdir", "islink"):
            if inspect.isbuiltin(getattr(os.path, name)):
                tap(os.path, name, functools.partial(_asked_status, called=name))
    files.listeners.append(_announced)
