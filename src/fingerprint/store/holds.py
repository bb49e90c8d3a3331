"""The entries that this process may still use, which its size limit must not evict."""

from __future__ import annotations

import os
import re
import weakref

from .layout import FOLDER, VARIANTS_FOLDER, Address, parse

_MAPPINGS = "/proc/self/maps"
# Any file in an entry's folder: datasets writes the results of its own steps there too.
_ROWS = re.compile(rf"/((?:{FOLDER}|{VARIANTS_FOLDER})/fn-[\w/]+\.data/)")


class Holds:
    def __init__(self) -> None:
        self._lasting: set[Address] = set()
        self._by_owner: dict[int, set[Address]] = {}
        self._handed_out: set[Address] = set()

    def add(self, address: Address, owner: object = None) -> None:
        if owner is None:
            self._lasting.add(address)
            return
        if id(owner) not in self._by_owner:
            weakref.finalize(owner, self._by_owner.pop, id(owner), None)
        self._by_owner.setdefault(id(owner), set()).add(address)

    def hand_out(self, address: Address) -> None:
        """A dataset gets the entry's rows. It and all that are made from it keep them mapped."""
        self._handed_out.add(address)

    def current(self) -> set[Address]:
        return self._lasting.union(self._mapped(), *list(self._by_owner.values()))

    def _mapped(self) -> set[Address]:
        try:
            with open(_MAPPINGS, "rb") as file:
                names = _ROWS.findall(os.fsdecode(file.read()))
        except OSError:  # only Linux tells, so elsewhere all of them may be
            return self._handed_out
        return {parsed[0] for parsed in map(parse, set(names)) if parsed}
