"""Routes the library's own `map` and `filter` through the store."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from typing import Any, Self

from datasets import Dataset, is_caching_enabled

from ..store.stores import Location, absolute
from .steps import ORIGINALS, Settings, transform

_active: list[Patch] = []


class Patch:
    """What `patch` returns. Leaving it as a context manager undoes it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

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
    _active.append(Patch(Settings(absolute(store), ignore)))
    for step in ORIGINALS:
        setattr(Dataset, step, _routed(step))
    return _active[-1]


def _routed(step: str) -> Any:
    @functools.wraps(ORIGINALS[step])
    def routed(self: Any, *args: Any, **kwargs: Any) -> Any:
        # The library builds filter, cast and others on map, and expects its own behaviour there.
        internal = sys._getframe(1).f_globals.get("__name__") == Dataset.__module__
        if internal or not _active or not is_caching_enabled():
            return ORIGINALS[step](self, *args, **kwargs)
        return transform(step, self, args, kwargs, _active[-1]._settings)

    return routed
