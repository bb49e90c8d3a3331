"""The stand-in in the processes that the library starts for `num_proc`."""

from __future__ import annotations

import copy
import dataclasses
import json
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from .. import inputs
from .observing import Observer, Report
from .stand_in import Rounds, StandIn
from .termination import ending


def are_started(num_proc: int | None, rows: int) -> bool:
    """From version 4.1, the library starts a process even for `num_proc=1`."""
    version = tuple(map(int, datasets.__version__.split(".")[:2]))
    return min(num_proc or 0, rows) >= (1 if version >= (4, 1) else 2)


class Portable(StandIn):
    """If the library sends it to other processes, each gets a `_Pooled` that maps its arrays."""

    @property
    def function(self) -> Any:
        function = super().function
        return (
            self._any_row if function == self._row and self.recipe.options["num_proc"] else function
        )

    def _any_row(self, *arguments: Any) -> Any:
        """dill sends a method as its function, which would pass over that of `_Pooled`."""
        return self._row(*arguments)

    def __reduce__(self) -> Any:
        stored = copy.copy(self.stored)
        if stored:
            stored.file_of = self._saved("files", stored.file_of)
            stored.place_of = self._saved("places", stored.place_of)
            if reliances := vars(stored).pop("reliances", None):
                stored.reliances_file = self._written("reliances", pickle.dump, reliances)
        digests = None if self.digests is None else self._saved("digests", self.digests)
        shelf = dataclasses.replace(self.shelf)  # without the headers that it has read
        return _Pooled, (self.recipe, self.units, shelf, digests, stored)

    def _saved(self, name: str, array: Any) -> Any:
        return _Mapped(self._written(name, lambda array, file: np.save(file, array), array))

    def _written(self, name: str, dump: Callable[[Any, Any], None], value: Any) -> str:
        """The path of a file that all shards share."""
        path = os.path.join(self.shelf.work, name)
        with inputs.unwatched():
            if not os.path.exists(path):
                with open(path, "wb") as file:
                    dump(value, file)
        return path


class _Pooled(StandIn):
    """It starts when it is unpickled, and leaves a report when its shard is done."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._failure: Exception | None = None
        self._rank: int | None = None
        try:
            self.start(Observer(self.recipe).__enter__())  # never left: the process soon ends
        except Exception as error:  # raised here, it would kill the process without a word
            self._failure = error

    def _row(self, *arguments: Any) -> Any:
        self._begin(arguments[-2])
        result = super()._row(*arguments)
        self._count(1)
        return result

    def _rounds(self, given: list[Any], indices: Any) -> Rounds:
        rows = indices if self._batched else [indices]
        self._begin(rows[0])
        result = yield from super()._rounds(given, indices)
        self._count(len(rows))
        return result

    def _begin(self, row: int) -> None:
        if self._failure:
            raise self._failure
        if self._rank is None:
            self._rank = self.units.rank_of(row)
            self._rows_left = len(self.units.shards[self._rank])
            ending().last_words.append(self.publish)  # for Ctrl-C, or an error in any shard

    def _count(self, rows: int) -> None:
        self._rows_left -= rows
        if not self._rows_left:
            self._finish()

    def publish(self) -> None:
        with ending().undisturbed():
            super().publish()

    def _finish(self) -> None:
        self.publish()
        self.observer.span(0)
        report = self.observer.report()
        with inputs.unwatched(), open(f"{self.shelf.work}/{self._rank}.report", "w") as file:
            json.dump(report, file)
        ending().last_words.remove(self.publish)


def reports(work: str) -> list[Report]:
    with inputs.unwatched():
        return [Report(*json.loads(file.read_bytes())) for file in Path(work).glob("*.report")]


class _Mapped:
    """Unpickles as the array in a file."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __reduce__(self) -> Any:
        return _map, (self._path,)


def _map(path: str) -> Any:
    with inputs.unwatched():
        return np.asarray(np.load(path, mmap_mode="c"))
