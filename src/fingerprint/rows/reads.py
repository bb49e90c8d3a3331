"""Which of the files and variables that a step reads belong to each unit."""

from __future__ import annotations

from .. import inputs
from ..calls.call import Call
from ..inputs import Record
from ..inputs.events import VARIABLE
from ..report import Refusal
from .jobs import Job, Work


class Reads:
    def __init__(self, call: Call, job: Job) -> None:
        self.watch = inputs.Watch(call)
        self.records: list[Record] = []  # of what single units read
        self.carried: list[Record] = []  # of what went into memos, for all later units
        self.variables: set[str] = set()  # of the environment, whose values must not be stored
        self.refusal: Refusal | None = None
        self._overlapping = job.is_async or job.shares_inputs
        self._shares_inputs, self._waivers = job.shares_inputs, call.waivers
        self._has_carriers = bool(call.carriers)
        self._marked: tuple[int | None, int] = None, 0
        self._has_written = False
        self._changed: dict[int, bool] = {}  # by the id of a record, since the last write

    def mark(self, work: Work) -> int:
        """Call it before a unit, for `since`. One that overlaps others shares their inputs."""
        if not self._overlapping:
            return len(self.records)
        if not self._shares_inputs or work.neighbours != self._marked[0]:
            self._marked = work.neighbours, max(len(self.records) - 1, 0)
        return self._marked[1]

    def since(self, mark: int) -> tuple[Record, ...] | None:
        """The records of what a unit that has just finished may have read. None if unknown."""
        records = self.records
        try:
            record = self.watch.cut()
            if self._has_carriers and (carried := self.watch.cut_carried()):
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
        return tuple(records[mark:]) if records else ()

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
