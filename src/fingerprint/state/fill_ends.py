"""Takes note of each value that a fill makes, before the call can do anything else with it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

from .. import inputs
from ..rules.reading import ABSENT
from . import tracing
from .kept import Kept
from .variables import Variable

_CHEAPER_IN_A_FILL = 30  # a load may take millions of events, and comes once


class _FillProbe:
    """Without `steps`, the value is what the function returns. Else `variable` gets it."""

    must_finish = False

    def __init__(
        self, kept: Kept, variable: Variable | None, code: CodeType, steps: frozenset[int] | None
    ) -> None:
        self._kept, self._variable, self.code, self.steps = kept, variable, code, steps

    def __hash__(self) -> int:
        return id(self._kept)

    def __eq__(self, other: object) -> bool:
        return type(other) is _FillProbe and (other._kept, other.steps) == (self._kept, self.steps)

    @property
    def is_wanted(self) -> bool:
        return self._kept.awaits_a_fill()

    def enter(self) -> tuple[Any, int]:
        self._kept.filling += 1
        value = self._variable and self._variable.seen()
        return value, len(value) if type(value) is dict else 0

    def leave(self, token: tuple[Any, int], result: Any) -> None:
        self._kept.filling -= 1
        if result is ABSENT or self._kept.patience <= 0:
            return
        made = [result]
        if self.steps is not None and self._variable:
            (before, size), value = token, self._variable.seen()
            made = [value] if value is not before else []
            if value is before and type(value) is dict:
                made = list(itertools.islice(reversed(value.values()), max(len(value) - size, 0)))
        # An error here would be raised in the user's code. The value then counts as unobserved.
        with contextlib.suppress(Exception), inputs.unwatched():
            for value in made:
                self._kept.note_made(value)


class _Waiting(tracing.Follower):
    def __init__(self, kept: list[Kept]) -> None:
        self._kept = kept

    @property
    def is_traced(self) -> bool:  # type: ignore[override]
        return any(kept.awaits_a_fill() for kept in self._kept)

    def spend(self, events: int) -> None:
        is_filling = any(kept.filling for kept in self._kept)
        for kept in self._kept:
            kept.patience -= events // _CHEAPER_IN_A_FILL if is_filling else events


@contextlib.contextmanager
def observing(kept: dict[Kept, Variable | None]) -> Iterator[None]:
    """Each comes with its variable, unless it is an `lru_cache`."""
    waiting = [each for each in kept if each.awaits_a_fill()]
    if not waiting:
        yield
        return
    tracing.follow_threads()
    probes = [_FillProbe(each, kept[each], *fill) for each in waiting for fill in each.fills]
    with tracing.probing(probes), _Waiting(waiting):
        yield
