"""The units that have run since the last check of the state."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ..inputs import Record
from .parts import Effects, Finished, Part


class Pending:
    def __init__(self) -> None:
        self.running = 0  # calls of the function
        self.total = 0  # units, over the whole step
        self.is_closed = False  # no unit is stored or reused any more
        self.clear()

    def clear(self) -> None:
        self.begun = self.running  # units. Those that still run belong to the next check too
        self.is_torn = False  # one has left only half its writes
        self.is_mixed = False  # other code has run between them
        self.has_skipped = False  # a stored one was reused after these, with no time for a check
        self._calls: list[tuple[Sequence[int], Sequence[Any], list[bytes], Any, Effects, bool]] = []
        self._since = time.monotonic()

    def begin(self, units: int) -> None:
        if not self.begun:
            self._since = time.monotonic()
        self.running += 1
        self.begun += units
        self.total += units

    def add(
        self,
        units: Sequence[int],
        names: Sequence[Any],
        outputs: list[bytes],
        records: tuple[Record, ...],
        effects: Effects,
        is_group: bool,
    ) -> None:
        if not self.is_closed:
            self._calls.append((units, names, outputs, records, effects, is_group))

    def drop(self) -> None:
        self._calls = []

    def close(self) -> None:
        self.is_closed = True
        self.drop()

    def is_whole(self) -> bool:
        """Whether the finished units are all that ran, with no gap: only those make a link."""
        if self.is_torn or self.running or not self._calls:
            return False
        units = [unit for call in self._calls for unit in call[0]]
        return len(units) == self.begun == max(units) - min(units) + 1

    def take(self, shared: list[Record]) -> Finished | None:
        calls, seconds = self._calls, time.monotonic() - self._since
        self.clear()
        if not calls:
            return None
        calls.sort(key=lambda call: call[0][0])
        part = Part(0, time.time(), seconds, list(shared))
        finished = Finished(part, [], [], [])
        for units, names, outputs, records, effects, is_group in calls:
            if records or effects:
                places = range(len(finished.units), len(finished.units) + len(units))
                if records:
                    part.inputs.update(dict.fromkeys(places, records))
                if is_group:
                    part.groups[places[0]] = len(units)
                if effects:
                    part.effects.update(dict.fromkeys(places[:1] if is_group else places, effects))
            finished.units.extend(units)
            finished.names.extend(names)
            finished.outputs.extend(outputs)
        part.count = len(finished.units)
        return finished
