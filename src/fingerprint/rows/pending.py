"""The units that have run since the last check of the state."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ..inputs import Record
from .jobs import Lent
from .parts import Effects, Finished, Part


class Pending:
    def __init__(self) -> None:
        self.running = 0  # calls of the function
        self.is_closed = False  # no unit is stored or reused any more
        self._earlier = 0  # units, over the whole step
        self.begun = 0
        self.clear()

    def clear(self) -> None:
        self._earlier += self.begun
        self.begun = self.running  # units. Those that still run belong to the next check too
        self.is_torn = False  # one has left only half its writes
        self.is_mixed = False  # other code has run between them
        self.has_skipped = False  # a stored one was reused after these, with no time for a check
        self.seconds = 0.0
        self.drop()

    def drop(self) -> None:
        self.lent = Lent([], {})
        self._units: list[int] = []
        self._names: list[Any] = []
        self._outputs: list[bytes] = []
        # By unit, for the few that have any.
        self._inputs: dict[int, tuple[Record, ...]] = {}
        self._effects: dict[int, Effects] = {}
        self._groups: dict[int, int] = {}

    def close(self) -> None:
        self.is_closed = True
        self.drop()

    @property
    def total(self) -> int:
        return self._earlier + self.begun

    def add(self, units: Sequence[int], names: Sequence[Any], outputs: list[bytes]) -> None:
        # Units come last, so that Ctrl-C in between leaves none without its output.
        self._outputs += outputs
        self._names += names
        self._units += units

    def describe(
        self, units: Sequence[int], records: tuple[Record, ...], effects: Effects, is_group: bool
    ) -> None:
        """Call it before `add`, for units that have inputs or effects."""
        if records:
            self._inputs.update(dict.fromkeys(units, records))
        if effects:
            self._effects.update(dict.fromkeys(units[:1] if is_group else units, effects))
        if is_group:
            self._groups[units[0]] = len(units)

    def is_whole(self) -> bool:
        """Whether the finished units are all that ran, with no gap: only those make a link."""
        units = self._units
        if self.is_torn or self.running or not units:
            return False
        return len(units) == self.begun == max(units) - min(units) + 1

    def take(self, shared: list[Record]) -> Finished | None:
        finished = None
        if self._units and not self.is_closed:
            columns: Any = self._units, self._names, self._outputs
            if self._units != sorted(self._units):  # calls have overlapped
                order = sorted(range(len(self._units)), key=self._units.__getitem__)
                columns = [list(map(each.__getitem__, order)) for each in columns]
            units, names, outputs = (each[: len(self._units)] for each in columns)
            part = Part(len(units), time.time(), self.seconds, list(shared))
            part.inputs = _by_place(self._inputs, units)
            part.effects = _by_place(self._effects, units)
            part.groups = _by_place(self._groups, units)
            finished = Finished(part, units, names, outputs)
        self.clear()
        return finished


def _by_place(values: dict[int, Any], units: list[int]) -> dict[int, Any]:
    return {n: values[unit] for n, unit in enumerate(units) if unit in values} if values else {}
