"""What keeps values from one call to the next: a memo, a lazy load, an `lru_cache` or a getter."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any

from .digests import is_fixed
from .first_use import AsMade

# How many events of a tracer may be spent on waiting for its fills to end, in one process.
_PATIENCE = 100_000
_COST_OF_A_NOTE = 100

# Some code, and the numbers of the instructions that fill. With None, it returns the value.
Stretch = tuple[CodeType, frozenset[int] | None]


class Kept:
    def __init__(self, code: frozenset[CodeType] | None) -> None:
        self.code = code  # that fills it, or None if that is native
        self.inputs: Any = None  # what was read to fill it
        self.fills: frozenset[Stretch] = frozenset()  # as far as they can be observed
        self.running = self.started = 0  # calls that may fill it
        self.filling = 0  # fills that have begun and not ended
        self.patience = _PATIENCE
        # Whether the call that made each of its values is known to have left it as it was made.
        # If not, a later change casts doubt on the entries that rest on it.
        self.is_sure = True
        self.withdrawals: list[Callable[[], Any]] = []  # of the first of those entries
        self._fresh: dict[int, AsMade] = {}

    def awaits_a_fill(self) -> bool:
        return self.patience > 0 and bool(self.fills)

    def note_made(self, value: Any) -> None:
        """A fill has just ended."""
        if not is_fixed(value) and id(value) not in self._fresh:
            self.patience -= _COST_OF_A_NOTE
            self._fresh[id(value)] = AsMade(value)

    def changed_since_made(self, value: Any) -> bool:
        """Asked once for each new value that could change."""
        fresh = self._fresh.pop(id(value), None)
        changed = fresh.has_changed() if fresh else None
        self.is_sure &= changed is not None
        return bool(changed)

    def forget_fills(self) -> None:
        """No call is running. Let go of values that were made and not kept."""
        self._fresh.clear()
        self.filling = 0

    def withdraw(self) -> None:
        while self.withdrawals:
            self.withdrawals.pop()()
