"""The files whose content is in the key already: those of each `File`, and of each `Path`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from ..rules.index import file_signature
from . import places
from .account import Account, changed, is_in, unsure
from .clues import Clues
from .context import status_of
from .events import DATABASE, FILE, PASSED, PATH_KINDS, PRESENCE, READ, TIME, Event, absolute
from .measures import measure


class KeyedFiles:
    """They stay out of the record, so that a `File` may move."""

    def __init__(self, clues: Clues, paths: Iterable[str], cwd: str) -> None:
        self._cwd = cwd
        self.paths = {self._place(text): places.slashed(text) for text in paths}
        self.written = False  # whether the entry belongs under the key without its paths' contents
        self._outputs: set[str] = set()
        self._contents = {self._place(text): value for text, value in clues.contents.items()}
        self._folders = set(map(self._place, clues.folders))

    def _place(self, text: str) -> str:
        name = places.cleaned(text)
        return absolute(name, "" if os.path.isabs(name) else self._cwd)

    def wrote(self, place: str) -> None:
        self.written = True
        self._outputs.add(place)

    def check_paths(self, account: Account, is_waived: Callable[[str], bool]) -> None:
        """If the call wrote a `Path` of its key, the others become ordinary inputs."""
        unchanged = []
        for place, text in self.paths.items():
            kind = FILE if os.path.isfile(place) else PRESENCE
            value = measure(kind, place)
            if is_waived(place) or place in self._outputs or account.wrote(place):
                self.wrote(place)
            elif place in account.databases:  # a checkpoint changes the file, and not the rows
                continue
            elif self._contents.get(place) == (value if kind == FILE else None):
                base = "" if os.path.isabs(text) else self._cwd
                unchanged.append(Event(PASSED, kind, places.cleaned(text), value, base))
            else:
                raise unsure(changed(text), text)
        if self.written:
            account.readings += unchanged

    def covers(self, event: Event) -> bool:
        """Whether the key says all that this reading could."""
        if event.kind not in PATH_KINDS or event.kind in (DATABASE, TIME):
            return False
        place = event.place
        if self.written and place in self.paths:
            return False
        if place not in self._contents:
            return is_in(place, self._folders)
        if event.kind == FILE and event.how == READ:
            status = status_of(place)
            held_still = status is not None and file_signature(status) == event.signature
            if not held_still or event.value != self._contents[place]:
                raise unsure(changed(event.name), event.name)
        return True
