"""Which of the files and variables that a step reads belong to each unit."""

from __future__ import annotations

from .. import inputs
from ..calls.call import Call
from ..inputs import Record
from ..inputs.events import VARIABLE
from ..report import Refusal


class Reads:
    def __init__(self, call: Call, overlapping: bool) -> None:
        """With `overlapping`, a unit shares the inputs of those that run beside it."""
        self.watch = inputs.Watch(call)
        self.records: list[Record] = []  # of what single units read
        self.carried: list[Record] = []  # of what went into memos, for all later units
        self.variables: set[str] = set()  # of the environment, whose values must not be stored
        self.refusal: Refusal | None = None
        self._overlapping, self._waivers = overlapping, call.waivers
        self._marked: tuple[int | None, int] = None, 0
        self._has_written = False
        self._changed: dict[int, bool] = {}  # by the id of a record, since the last write

    def mark(self, neighbours: int | None = None) -> int:
        """Call it before a unit, for `since`. Units with equal `neighbours` share one mark."""
        if neighbours is None or neighbours != self._marked[0]:
            self._marked = neighbours, max(len(self.records) - self._overlapping, 0)
        return self._marked[1]

    def since(self, mark: int) -> tuple[Record, ...] | None:
        """The records of what a unit that has just finished may have read. None if unknown."""
        records, watch = self.records, self.watch
        try:
            record = watch.cut()
            if watch.has_carriers and (carried := watch.cut_carried()):
                self.carried.append(carried)
        except Refusal as refusal:
            self.refusal = refusal
        if self.refusal:
            return None
        if record:
            if "left" in record:
                self._has_written, self._changed = True, {}
            if not records or record != records[-1]:
                records.append(record)
                self.variables.update(record.get("read", {}).get(VARIABLE, ()))
            mark = min(mark, len(records) - 1)
        return tuple(records[mark:])

    def still_hold(self, records: list[Record]) -> bool:
        """For records that were checked before any unit ran, and so wrote a file."""
        if self.refusal:  # a unit may have written anything
            return not records
        if not self._has_written:
            return True
        for record in records:
            if id(record) not in self._changed:
                self._changed[id(record)] = bool(inputs.changes(record, self._waivers, first=True))
        return not any(self._changed[id(record)] for record in records)
