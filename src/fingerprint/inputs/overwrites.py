"""Which records, checked a while ago, no longer hold after what other work has written since."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from ..rules.files import root_of
from .context import unwatched
from .events import GLOB, PATH_KINDS, TREE, Record
from .measures import measure
from .records import items

Owner = TypeVar("Owner")
_Fact = tuple[str, str, str | None]  # a kind, a name and the recorded value


class Overwrites(Generic[Owner]):
    """It looks only near the places that were written, so that it can be asked after each row."""

    def __init__(self, records: Iterable[tuple[Owner, Record]]) -> None:
        self._owners: dict[_Fact, list[Owner]] = collections.defaultdict(list)
        self._at: dict[str, set[_Fact]] = collections.defaultdict(set)
        self._below: dict[str, set[_Fact]] = collections.defaultdict(set)
        with unwatched():
            for owner, record in records:
                for _, kind, name, value in items(record):
                    if kind in PATH_KINDS:
                        self._owners[kind, name, value].append(owner)
            for fact in self._owners:
                kind, name, _ = fact
                place, *folders = _and_above(root_of(name) if kind == GLOB else name)
                self._at[place].add(fact)
                for folder in folders:
                    self._below[folder].add(fact)

    def by(self, later: Record) -> list[Owner]:
        """The owners of the records that the outputs in `later` have made untrue, once each."""
        near: set[_Fact] = set()
        spoiled = []
        with unwatched():
            for side, kind, name, value in items(later):
                if side == "left" and kind in PATH_KINDS:
                    places = list(_and_above(name))
                    near.update(*(self._at.get(place, ()) for place in places))
                    if kind == TREE or value is None:
                        near.update(self._below.get(places[0], ()))
            for fact in near & self._owners.keys():
                kind, name, value = fact
                if measure(kind, name) != value:
                    spoiled += self._owners.pop(fact)
        return spoiled


def _and_above(name: str) -> Iterator[str]:
    path = os.path.abspath(name)
    yield path
    while (folder := os.path.dirname(path)) != path:
        yield folder
        path = folder
