"""Routes the library's own `map` and `filter` through the store."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from typing import Any, Self

from datasets import Dataset

from ..cache.store import Location, absolute
from .steps import ORIGINALS, transform

_active: list[Patch] = []


class Patch:
    """What `patch` returns. Leaving it as a context manager undoes it."""

    def __init__(self, store: str | None, ignore: Iterable[str]) -> None:
        self._store, self._ignore = store, ignore

    def undo(self) -> None:
        if self in _active:
            _active.remove(self)
        if not _active:
            for step, original in ORIGINALS.items():
                setattr(Dataset, step, original)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def patch(*, store: Location = None, ignore: Iterable[str] = ()) -> Patch:
    """Make `Dataset.map` and `Dataset.filter` cache as ours do, until the patch is undone.

    `ignore` names options, such as "num_proc", for every step.
    """
    _active.append(Patch(absolute(store), ignore))
    for step in ORIGINALS:
        setattr(Dataset, step, _routed(step))
    return _active[-1]


def _routed(step: str) -> Any:
    @functools.wraps(ORIGINALS[step])
    def routed(self: Any, *args: Any, **kwargs: Any) -> Any:
        # The library builds filter, cast and others on map, and expects its own behaviour there.
        if not _active or sys._getframe(1).f_globals.get("__name__") == Dataset.__module__:
            return ORIGINALS[step](self, *args, **kwargs)
        return transform(step, self, args, kwargs, _active[-1]._store, _active[-1]._ignore)

    return routed
