"""One call of a step's function on a row or a batch, and its outputs as bytes and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Any

from datasets.formatting.formatting import LazyBatch, LazyDict, LazyRow

from ..rows.jobs import NotRowwiseError
from . import outputs, rowwise
from .columns import Reading, View, Watched, keeps_its_row
from .outputs import NOTHING

# Each view costs a pass over the table. A function that has shown this many reads everything.
_MOST_VIEWS = 16


class Caller:
    """What all the calls of one process share."""

    def __init__(self, job: Any) -> None:
        given = job.given
        self.function, self.keywords = job.function, given["fn_kwargs"] or {}
        self.with_indices, self.with_rank = given["with_indices"], given["with_rank"]
        self.filters, self.batched = job.step == "filter", bool(given["batched"])
        self.rowwise = job.options.rowwise
        self.removed = frozenset(job.columns("remove_columns"))
        self.capturer = outputs.Capturer(job.features, self.removed)
        self._columns = job.features.keys()
        self._unwatched = View(tuple(sorted(self._columns)), names=not given["input_columns"])
        self._views: dict[Any, str] = {}
        self.watched: tuple[type, ...] = () if given["input_columns"] else (LazyRow, LazyBatch)
        if self.watched and job.format[0] != "custom" and keeps_its_row(job.function):
            self.watched += (dict,)

    def view(
        self, reading: Reading | None, touched: Iterable[str] = (), removed: bool = False
    ) -> str:
        """`touched` are further columns that the output speaks of."""
        if reading is None or reading.everything:
            facts: Any = removed
        else:
            facts = (reading.names, removed, *reading.values, *touched)
        return self._views.get(facts) or self._new_view(facts, removed)

    def _new_view(self, facts: Any, removed: bool) -> str:
        view = self._unwatched._replace(removed=removed)
        if type(facts) is tuple and len(set(self._views.values())) < _MOST_VIEWS:
            view = View(tuple(sorted(self._columns & facts[2:])), facts[0], removed)
        if len(self._views) <= _MOST_VIEWS**3:
            self._views[facts] = view.text
        return view.text


class RowsWork:
    """`given` is the row, the batch or the input columns."""

    __slots__ = (
        *("_caller", "_given", "_indices", "_rank", "_reading"),
        *("names", "neighbours", "rows", "units"),
    )

    def __init__(
        self,
        caller: Caller,
        given: Sequence[Any],
        indices: Any,
        rank: int | None,
        units: Sequence[int],
        neighbours: int = 0,
    ) -> None:
        self._caller, self._given, self._indices, self._rank = caller, given, indices, rank
        self.units, self.neighbours = units, neighbours
        self.rows = len(indices) if caller.batched else 1
        self._reading: Reading | None = None
        self.names: Sequence[Any] = ()

    def call(self) -> Any:
        caller, arguments = self._caller, self._given
        if type(arguments[0]) in caller.watched:
            self._reading = Reading()
            arguments = (Watched(arguments[0], self._reading),)
        if caller.with_indices:
            arguments = (*arguments, self._indices)
        if caller.with_rank:
            arguments = (*arguments, self._rank)
        return caller.function(*arguments, **caller.keywords)

    def references(self) -> dict[int, list[Any]]:
        return {}

    def settle(self, result: Any) -> Any:
        if self._caller.filters:
            return outputs.mask_of(result, self.rows) if self._caller.batched else bool(result)
        if type(result) is Watched:
            result = result._row
            if self._reading and type(result) is dict:  # all of it is then the output
                self._reading.everything = True
        return result

    def read(self) -> Iterable[Any]:
        reading, first = self._reading, self._given[0]
        if reading is None:
            return self._given
        if reading.everything:
            return [*reading.values.values(), getattr(first, "data", first)]
        return reading.values.values()

    def encode(self, result: Any) -> list[bytes]:
        caller, reading = self._caller, self._reading
        output: outputs.Output
        touched: list[str]
        if caller.filters or result is None:
            self.names = [caller.view(reading)] * len(self.units)
            return self._answers(result) if caller.filters else [NOTHING] * len(self.units)
        if type(result) is dict and reading and reading.has_left_the_row():
            is_lazy = type(self._given[0]) is not dict
            read = [*filterfalse(result.__contains__, reading.values)] if is_lazy else []
            output, touched, removed = (result, read, {}, []), [], False
        else:
            output, removed = caller.capturer.capture(self._given[0], result)
            touched = output[1] + output[3]
        if caller.rowwise:
            found = list(map(outputs.dumps, rowwise.split(output, self.rows)))
        else:
            found = [outputs.dumps(output)]
        # Only now, since pickling an output that holds the row reads all of it.
        self.names = [caller.view(reading, touched, removed)] * len(found)
        return found

    def _answers(self, result: Any) -> list[bytes]:
        caller = self._caller
        if caller.rowwise and len(result) != self.rows:
            raise NotRowwiseError("it did not give one answer for each row")
        mask = result if caller.batched else [result]
        return [bytes([passed]) for passed in mask] if caller.rowwise else [bytes(mask)]

    def decode(self, units: list[bytes]) -> Any:
        caller, first = self._caller, self._given[0]
        if caller.filters:
            mask = list(map(bool, b"".join(units)))
            return mask if caller.batched else mask[0]
        if not any(units):
            return None
        if not caller.rowwise:
            return outputs.restore(first, outputs.loads(units[0]), caller.removed)
        if not all(units):
            raise NotRowwiseError("it returned None for some rows")
        joined = rowwise.join(list(map(outputs.loads, units)), first)
        return outputs.restore(first, joined, caller.removed)

    def results(self, result: Any) -> Iterable[Any]:
        if isinstance(result, LazyDict):  # the library writes a column that was read in another way
            result = result.copy()
        if not self._caller.rowwise:
            return [result]
        return rowwise.each_row(result, self.rows)

    def some(self, places: list[int]) -> RowsWork:
        given = [rowwise.rows_of(part, places) for part in self._given]
        indices, units = ([each[n] for n in places] for each in (self._indices, self.units))
        return RowsWork(self._caller, given, indices, self._rank, units)

    def where(self) -> str:
        rows = self._indices if self._caller.batched else [self._indices]
        return f"row {rows[0]}" if len(rows) == 1 else f"rows {rows[0]} to {rows[-1]}"
