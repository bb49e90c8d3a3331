"""A stream's rows or batches as units. All the columns that the function is given count."""

from __future__ import annotations

import dataclasses
import operator
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from ..calls.call import Call, Slot
from ..calls.ignoring import Ignores
from ..hashing.scalars import SCALARS
from ..pickling import values
from ..report import Refusal
from ..rows.items import ObjectJob
from ..rows.jobs import Lent, NotRowwiseError
from ..rows.options import Options
from ..rows.parts import DIGEST
from ..rows.references import follow, ways_into
from ..state.replay import Shared
from . import outputs, rowwise
from .jobs import names_in

VIEW = "stream"
_WHOLE = ""  # stands for the name of a column, where the function is given a table


class StreamJob(ObjectJob):
    """`given` are the library's own options."""

    window: StreamWindow  # the latest

    def __init__(self, step: str, function: Any, given: dict[str, Any], options: Options) -> None:
        self.given, self.filters, self.batched = given, step == "filter", bool(given["batched"])
        options = dataclasses.replace(options, rowwise=options.rowwise and self.batched)
        super().__init__(function, options)
        self.keywords = given["fn_kwargs"] or {}
        self.input_columns = names_in(given["input_columns"])
        self.removed = frozenset(names_in(given.get("remove_columns")))
        self.form = {"step": f"stream {step}", "batched": self.batched, "rowwise": options.rowwise}
        self.shares_objects = not options.rowwise  # or a batch is put together from several calls

    def begin(self, call: Call) -> None:
        self.linked: dict[int, Any] = {}  # by unit, the changed columns that a link has brought

    def lend(self, work: StreamWork, result: Any, lent: Lent) -> None:
        lent.works.append(work)

    def shared(self, lent: Lent) -> Shared:
        """A call's changed columns stand for its result."""
        items: dict[int, list[Any]] = {}
        results = {}
        first = min((work.units[0] for work in lent.works), default=0)
        for work in lent.works:
            place, untouched = work.units[0] - first, work.untouched()
            results[place] = work.changed
            for ident, way in ways_into(untouched, untouched).items():
                items.setdefault(ident, [place, *way])
        return Shared(items, results)

    def item_at(self, unit: int, reference: list[Any]) -> Any:
        return follow(self.window.work_of(unit + reference[0]).objects(), tuple(reference[1:]))

    def take_results(self, unit: int, results: dict[int, Any]) -> None:
        self.linked |= {unit + place: changed for place, changed in results.items()}

    def ignores(self) -> Ignores:
        return Ignores(self.options.ignore, self.function, self.given.keys() | self.keywords.keys())

    def slots(self, ignores: Ignores) -> list[Slot]:
        """The other options shape what the function is given, which each unit's digest holds."""
        ignored = self.options.ignore
        keywords = {} if "fn_kwargs" in ignored else self.keywords
        counted = {name: value for name, value in keywords.items() if name not in ignored}
        return [
            *super().slots(ignores),
            Slot("fn_kwargs", ignores.apply(counted)),
            Slot("input_columns", self.input_columns),
        ]


class Output(NamedTuple):
    """What a unit gave. A column that it passed on untouched is named, and not stored."""

    answer: Any  # a filter's, or the table that a map returned
    names: list[str] | None  # of the columns that a map returned, or a filter left in its row
    changed: dict[str, Any]  # the values of those, and of any others that were edited inside
    is_row: bool  # whether `names` are those of the first argument itself


class StreamWork:
    """One call by the library. `first` is the number of rows before it in this pass."""

    neighbours = 0
    units: Sequence[int]
    names: Sequence[tuple[bytes, int]]  # each unit's digest and number of rows

    def __init__(self, job: StreamJob, arguments: Sequence[Any], first: int) -> None:
        self._job, self._first = job, first
        self._given, self._indices = arguments[:-1], arguments[-1]
        self.rows = len(self._indices) if job.batched else 1
        self._row = None if job.input_columns or type(arguments[0]) is not dict else arguments[0]
        if self._row is None:
            self._columns = dict(zip(job.input_columns or [_WHOLE], self._given, strict=True))
        else:
            self._columns = dict(self._row)
        self._keys: dict[str, list[bytes]] = {}
        self.changed: dict[str, Any] = {}  # once it is encoded

    def unnumbered(self) -> list[bytes]:
        """Each unit's digest, before copies are told apart. Raises UnhashableError."""
        job = self._job
        self._keys = {name: self._keys_of(column) for name, column in self._columns.items()}
        parts = list(self._keys.values())
        if job.given["with_indices"]:
            parts.append(self._keys_of(self._indices))
        header = ascii([job.given["with_indices"], *self._columns]).encode()
        parts.append([header] * (self.rows if job.options.rowwise else 1))
        return [
            xxh3_128_digest(b"".join(unit))[: DIGEST.itemsize] for unit in zip(*parts, strict=True)
        ]

    def _keys_of(self, column: Any) -> list[bytes]:
        job = self._job
        if not job.options.rowwise:
            return [job.digest(column)]
        if _is_tabular(column):
            column = [rowwise.rows_of(column, [place]) for place in range(len(column))]
        elif type(column) is dict:  # a format has turned a list of dicts inside out
            column = [rowwise.one_row(column, place) for place in range(self.rows)]
        return list(map(job.digest, column))

    def call(self) -> Any:
        job = self._job
        indices = [self._indices] if job.given["with_indices"] else []
        return job.function(*self._given, *indices, **job.keywords)

    def references(self) -> dict[int, list[Any]]:
        return {}

    def objects(self) -> list[Any]:
        """The row and its columns, as the function was given them."""
        return [self._row, *self._columns.values()]

    def untouched(self) -> list[Any]:
        """The same, with None for each that the call has edited. Raises `Refusal`."""
        row, edited = self._row or {}, self._edited()
        if edited.keys() - self.changed.keys() - {_WHOLE}:  # since its output was made
            raise Refusal("it edits an earlier row")
        is_same = list(row) == list(self._columns) and not edited
        is_same = is_same and all(map(operator.is_, row.values(), self._columns.values()))
        columns = [None if name in edited else column for name, column in self._columns.items()]
        return [row if is_same else None, *columns]

    def settle(self, result: Any) -> Any:
        return result

    def read(self) -> Iterable[Any]:
        return self._columns.values()

    def encode(self, result: Any) -> list[bytes]:
        job = self._job
        if job.filters:
            output = self._of_filter(result)
        elif isinstance(result, Mapping):
            output = self._of_columns(result, self._edited())
        elif _is_tabular(result):
            output = Output(result, None, {}, False)
        else:  # the library is about to refuse it
            return [outputs.NOTHING] * len(self.units)
        if not job.options.rowwise:
            self.changed = output.changed
            return [values.dumps(tuple(output))]
        changed = self._split(output.changed)
        if not job.filters:
            answers = [None] * self.rows if output.answer is None else self._split(output.answer)
        elif len(answers := output.answer) != self.rows:
            raise NotRowwiseError("it did not give one answer for each row")
        return [
            values.dumps((answer, output.names, columns, output.is_row))
            for answer, columns in zip(answers, changed, strict=True)
        ]

    def _split(self, batch: Any) -> list[Any]:
        return [unit[0] for unit in rowwise.split((batch, [], {}, []), self.rows)]

    def _edited(self) -> dict[str, Any]:
        return {
            name: column
            for name, column in self._columns.items()
            if type(column) not in SCALARS and self._keys_of(column) != self._keys[name]
        }

    def _of_columns(self, result: Mapping[str, Any], edited: dict[str, Any]) -> Output:
        given = self._columns
        new = {
            name: value
            for name, value in result.items()
            if name not in given or value is not given[name]
        }
        return Output(None, list(result), edited | new, result is self._row)

    def _of_filter(self, result: Any) -> Output:
        if self._edited():
            raise Refusal("it changes something inside a row", "do that in a map")
        if self._job.batched:
            result = outputs.mask_of(result, len(result))
        elif not _is_tabular(self._given[0]):
            result = bool(result)  # such as a match, which cannot be pickled
        if self._row is not None:  # release 2 of the library keeps what is assigned here
            output = self._of_columns(self._row, {})
            if not self._job.batched and (output.changed or output.names != list(self._columns)):
                return output._replace(answer=result)
        return Output(result, None, {}, False)

    def decode(self, stored: list[bytes]) -> Any:
        if not all(stored):
            raise NotRowwiseError("it did not return columns for some rows")
        output = self._loaded(stored)
        if linked := self._job.linked.pop(self.units[0], None):
            output = output._replace(changed=linked)
        columns = self._columns_of(output, self._columns)
        if output.is_row and self._row is not None:
            self._row.clear()
            self._row.update(columns)
            columns = self._row
        return columns if output.answer is None else output.answer

    def _loaded(self, stored: list[bytes]) -> Output:
        units = [Output(*pickle.loads(data)) for data in stored]
        first = units[0]
        if not self._job.options.rowwise:
            return first
        if self._job.filters:
            return first._replace(answer=[unit.answer for unit in units])
        if any((unit.names, unit.is_row) != (first.names, first.is_row) for unit in units):
            raise NotRowwiseError("it did not return the same columns for every batch")
        if first.answer is not None:
            return first._replace(answer=_joined([unit.answer for unit in units]))
        # A column that is edited may have come out the same in some batches.
        names = dict.fromkeys(name for unit in units for name in unit.changed)
        pieces = [
            {
                name: unit.changed[name]
                if name in unit.changed
                else rowwise.rows_of(self._columns[name], [place])
                for name in names
            }
            for place, unit in enumerate(units)
        ]
        return first._replace(changed=_joined(pieces))

    def _columns_of(self, output: Output, given: dict[str, Any]) -> dict[str, Any]:
        """The library keeps an edit inside any column, so on a hit that column is returned too."""
        names, changed = output.names or [], output.changed
        names = names + [name for name in changed if name not in self._job.removed]
        return {name: changed[name] if name in changed else given[name] for name in names}

    def shown(self, place: int, stored: bytes) -> Any:
        """What `keep=` is shown of a stored unit."""
        output = Output(*pickle.loads(stored))
        if output.answer is not None:
            return output.answer
        if not self._job.options.rowwise:
            return self._columns_of(output, self._columns)
        return rowwise.one_row(self._columns_of(output, rowwise.rows_of(self._columns, [place])), 0)

    def results(self, result: Any) -> Iterable[Any]:
        job = self._job
        if job.filters:
            result = self._of_filter(result).answer
        if not job.options.rowwise:
            return [result]
        return rowwise.each_row(result, self.rows)

    def some(self, places: list[int]) -> StreamWork:
        arguments = [rowwise.rows_of(part, places) for part in (*self._given, self._indices)]
        work = StreamWork(self._job, arguments, self._first + places[0])
        work.units, work.names = [self.units[n] for n in places], [self.names[n] for n in places]
        work._keys = {name: work._keys_of(column) for name, column in work._columns.items()}
        return work

    def where(self) -> str:
        if self.rows == 1:
            return f"row {self._first}"
        return f"{self.rows} rows from row {self._first}"


def _is_tabular(value: Any) -> bool:
    return hasattr(type(value), "columns") or isinstance(value, (pa.Array, pa.ChunkedArray))


def _joined(pieces: list[Any]) -> Any:
    return rowwise.join([(piece, [], {}, []) for piece in pieces], {})[0]


class StreamWindow:
    """Consecutive calls, whose units have been numbered."""

    def __init__(self, works: list[StreamWork]) -> None:
        self.units = range(works[0].units[0], works[-1].units[-1] + 1)
        self._works = [work for work in works for _ in work.units]
        self._names = [name for work in works for name in work.names]
        self.sizes = np.array([rows for _, rows in self._names])

    def digests(self, view: str) -> Any:
        if view != VIEW:
            return None
        return np.frombuffer(self.identify(self.units, self._names)[0], DIGEST)

    def identify(self, units: Sequence[int], names: Sequence[Any]) -> tuple[bytes, set[str], int]:
        digests, rows = zip(*names, strict=True)
        return b"".join(digests), {VIEW}, sum(rows)

    def work_of(self, unit: int) -> StreamWork:
        return self._works[unit - self.units.start]

    def result(self, unit: int, output: bytes) -> Any:
        work = self.work_of(unit)
        return work.shown(unit - work.units[0], output)

    def task(self, missing: Any, size: int) -> tuple[Any, int]:
        raise NotImplementedError("a stream takes no executor")
