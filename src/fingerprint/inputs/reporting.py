"""From something that a hook noticed to the events of the calls around it."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import os
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..report import log
from ..rules.files import root_of
from ..rules.index import file_signature, settled
from ..rules.remote import Address, is_url
from ..runs import Run
from . import places, remote
from .callers import Caller, caller_of, paths_in, running_sites
from .context import Listeners, current, status_of, working_directory
from .events import (
    EXPECTED,
    FILE,
    GLOB,
    LISTING,
    LOST,
    MADE,
    NAMED,
    PRESENCE,
    PROBED,
    READ,
    TREE,
    Event,
    Site,
    absolute,
    unlinked,
)
from .measures import A_FOLDER, content_of, entries_below, matches, measure, presence_of

# A folder that is named to a subprocess may be the whole disk.
_LARGEST_NAMED_TREE = 1000

_NO_SITES: frozenset[Site] = frozenset()
# The functions that were running when this thread's work was handed to it.
sites_above: contextvars.ContextVar[frozenset[Site]] = contextvars.ContextVar(
    "sites", default=frozenset()
)


def notice(
    look: Callable[..., object],
    frame: FrameType | None,
    *args: Any,
    find: Callable[[FrameType | None], Caller | None] = caller_of,
) -> None:
    """Call `look(reporter, *args)` if `frame` is part of a watched call. Never raises."""
    if listeners := current():
        with Run(()):
            try:
                if caller := find(frame):
                    look(Reporter(listeners, caller), *args)
            except (OSError, TypeError, ValueError):  # a bad argument, which the program hears of
                log.debug("could not follow %r", look, exc_info=True)
            except Exception as error:
                with contextlib.suppress(RecursionError):
                    send(listeners, Event(LOST, "", repr(error)))


def send(listeners: Listeners, event: Event) -> None:
    sites = _NO_SITES
    for listener in listeners:
        if listener.wants_sites and not sites:
            sites = running_sites() | sites_above.get()
        listener.take(event, sites)


def observed(how: str, kind: str, name: str, cwd: str = "") -> Event:
    """A reading, with the value that it finds now."""
    path = places.located(kind, name, cwd)
    if kind != FILE or (status := status_of(path)) is None:
        return Event(how, kind, name, measure(kind, path), cwd)
    lasting = settled(status, wait=False)
    return Event(how, kind, name, content_of(path, status), cwd, file_signature(status), lasting)


class Reporter:
    def __init__(self, listeners: Listeners, caller: Caller) -> None:
        self.listeners, self.caller = listeners, caller

    def send(self, event: Event) -> None:
        send(self.listeners, event)

    def first_time(self, *what: Any) -> bool:
        new = [listener for listener in self.listeners if what not in listener.once]
        for listener in new:
            listener.once.add(what)
        return bool(new)

    def read(self, path: Any, kind: str = FILE, how: str = READ) -> None:
        if found := self._as_users_path(path):
            self._read(*found, kind, how)

    def _read(self, name: str, cwd: str, kind: str, how: str) -> None:
        if kind == FILE and self._is_own(name, cwd):
            return
        event = observed(how, kind, name, cwd)
        if kind != FILE or event.value != A_FOLDER:  # a folder is opened to flush it or to walk it
            send(self.listeners, event)

    def _is_own(self, name: str, cwd: str) -> bool:
        for listener in self.listeners:
            if not listener.made or absolute(name, cwd) not in listener.made:
                return False
        return True

    def write(self, path: Any, how: str = MADE, kind: str = FILE) -> None:
        if found := self._as_users_path(path):
            name, cwd = found
            status = status_of(name)
            signature = file_signature(status) if status else None
            self.send(Event(how, kind, name, presence_of(status), cwd, signature))

    def read_all(self, paths: Any, how: str = READ) -> None:
        """Files, folders or globs, in any container, that a reader takes whole."""
        for path in paths_in(paths):
            if not (found := self._as_users_path(_local(path))):
                continue
            name, cwd = found
            if os.path.isdir(name):
                self._read_matches(f"{places.escaped(name)}/**/*".removeprefix("./"), cwd, how)
            elif os.path.exists(name) or root_of(name) == name:
                self._read(name, cwd, FILE, how)
            else:
                self._read_matches(name, cwd, how)

    def _read_matches(self, pattern: str, cwd: str, how: str) -> None:
        self._read(pattern, cwd, GLOB, how)
        for match in matches(pattern):
            if not os.path.isdir(match):
                self._read(places.cleaned(match), cwd, FILE, how)
            elif "**" not in pattern:
                self.read_all(match, how)

    def read_urls(self, urls: Any) -> None:
        """Objects, folders or globs that a native client is about to take."""
        for url in filter(is_url, paths_in(urls)):
            for event in remote.readings(Address(url, {})):
                self.send(event)

    def declared(self, path: str) -> None:
        """A `File` counts wherever it lies."""
        if is_url(path):
            self.read_urls(path)
        else:
            _Unfiltered(self.listeners, self.caller).read_all(path)

    def write_all(self, paths: Any) -> None:
        """What a writer makes, which may be a file or a folder."""
        for path in paths_in(paths):
            self.write(_local(path), MADE, TREE)

    def name(self, path: str, if_absent: str | None = PROBED) -> None:
        """A path that code which we cannot see may read, or write.

        `if_absent` is how it counts that nothing is there. With None it does not.
        """
        path = _local(path)
        found = self._as_users_path(path)
        if not found:
            return
        if os.path.isfile(path):
            self._read(*found, FILE, NAMED)
        elif os.path.isdir(path):
            beyond = itertools.islice(entries_below(path), _LARGEST_NAMED_TREE, None)
            self._read(*found, LISTING if any(beyond) else TREE, NAMED)
        elif not os.path.lexists(path):
            if if_absent:
                self._read(*found, PRESENCE, if_absent)
            self.write(path, EXPECTED, TREE)

    def _as_users_path(self, path: Any) -> tuple[str, str] | None:
        """A path's name, and the directory that it is relative to. None unless it is the user's."""
        if path is None or isinstance(path, int):
            return None
        text = path if type(path) is str else os.fsdecode(path)
        if not text or "://" in text:
            return None
        name, cwd = places.cleaned(text), working_directory()
        relative = not os.path.isabs(name)
        place = absolute(name, cwd) if relative else name
        if relative and ".." in name:
            place = places.normal(place)
        if places.never_counts(place):
            return None
        caller = self.caller
        if places.is_installed(place):
            # Unless `treat_as` has made an installed package part of the project.
            project = caller.project if caller.is_project else None
            if not project or not places.is_installed(project.f_code.co_filename):
                return None
        if relative:
            return name, cwd
        if caller.is_project and not caller.frames:
            return name, ""
        folder = places.library_folder(place)
        if folder is None or places.is_below(cwd, folder):
            return self._as_given(name, cwd) or (name, "")
        return self._as_given(name, cwd, folder)

    def _as_given(self, name: str, cwd: str, within: str = "") -> tuple[str, str] | None:
        """Libraries make paths absolute. This is the path as the project spelled it."""
        for given in self.caller.given():
            if len(given) > 4096:
                continue
            given = root_of(os.path.expanduser(given))
            start = places.normal(os.path.join(cwd, given))
            is_within = not within or places.is_below(start, within)
            if given and is_within and places.is_below(name, start):
                if os.path.isabs(given):
                    return name, ""
                return places.cleaned(given + unlinked(name)[len(start) :]), cwd
        return None


class _Unfiltered(Reporter):
    def _as_users_path(self, path: Any) -> tuple[str, str] | None:
        name = places.cleaned(path)
        return name, "" if os.path.isabs(name) else working_directory()


def _local(path: str) -> str:
    return os.path.expanduser(path.removeprefix("file://"))
