"""The words for what a call was seen to do."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, NamedTuple

from ..runs import Run

# What was read or left. These are the keys of a stored record, so they never change.
FILE = "file"  # its content
DATABASE = "database"  # the content of an SQLite file, with its WAL
TREE = "tree"  # the names and contents below a folder
LISTING = "listing"  # the names in a folder
GLOB = "glob"  # the names that match a pattern
PRESENCE = "presence"  # whether there is a file, a folder or nothing
LINK = "link"  # where a symbolic link points
SIZE = "size"
TIME = "time"
UNNAMED = "unnamed"  # whether a folder has a certain name, of which there is only a digest
SOURCE = "source"  # the code in a Python file
VARIABLE = "variable"
VARIABLES = "variables"  # the names in the environment
DIRECTORY = "directory"  # the working directory
SETTING = "setting"
CODE = "code"  # the key of what a dotted name leads to
OBJECT = "object"  # the version of what a URL names
ANSWER = "answer"  # a remote file system's, to a listing or to whether something exists

REMOTE_KINDS = frozenset({OBJECT, ANSWER})
PATH_KINDS = frozenset(
    {FILE, DATABASE, TREE, LISTING, GLOB, PRESENCE, UNNAMED, LINK, SIZE, TIME, SOURCE}
)

# How it was read.
READ = "read"  # for certain
PROBED = "probed"  # by a library, perhaps only to prepare for writing it
GUESSED = "guessed"  # a word that only looks like the name of a file, and may be a secret
NAMED = "named"  # given to native code or a subprocess, which may read it or write it
MENTIONED = "mentioned"  # a string in the key is its name
CARRIED = "carried"  # by an earlier call, into a memo that this one may use
PASSED = "passed"  # by a call that was a hit
HINTED = "hinted"  # by a library: it counts if a path may have been made from it

# How it was written.
MADE = "made"  # anew, so that what it held does not matter
UPDATED = "updated"  # in part
TOUCHED = "touched"  # so that it exists
REMOVED = "removed"
APPENDED = "appended"
EXPECTED = "expected"  # it is absent, and is an output if it appears
SCRATCH = "scratch"  # a library's temporary file or folder

LOST = "lost"  # something could not be followed, and the name says why

WRITES = frozenset({MADE, UPDATED, TOUCHED, REMOVED, APPENDED, EXPECTED, SCRATCH})

# A function, in a form that means the same in another process: its file and first line.
Site = tuple[str, int]


class Event(NamedTuple):
    how: str
    kind: str
    name: str  # a path is as the program gave it
    value: str | None = None  # what was found; for a write, what presence there was before
    cwd: str = ""  # for a relative path
    signature: tuple[int, ...] | None = None  # of the file, just before
    settled: bool = False  # whether any later write changes that signature

    @property
    def place(self) -> str:
        """The same for the relative and the absolute name of a file."""
        if self.kind not in PATH_KINDS:
            return f"{self.kind} {self.name}"
        return absolute(self.name, self.cwd)


def absolute(path: str, cwd: str) -> str:
    if not cwd:
        return unlinked(path)
    return cwd if path == "." else f"{cwd.rstrip('/')}/{path}"


def unlinked(path: str) -> str:
    """Without a link in its first step. On macOS, `/tmp` and `/var` lead into `/private`."""
    links = _top_links()
    first, slash, rest = path[1:].partition("/")
    return links[first] + slash + rest if first in links and path[0] == "/" else path


@functools.cache
def _top_links() -> dict[str, str]:
    with Run(()), contextlib.suppress(OSError), os.scandir("/") as entries:
        links = [entry for entry in entries if entry.is_symlink() and os.name == "posix"]
        return {link.name: os.path.realpath(link.path) for link in links}
    return {}


# {"read": {kind: {name: value}}, "left": the same, "cwd": path, "waived": [pattern]}
Record = dict[str, Any]
