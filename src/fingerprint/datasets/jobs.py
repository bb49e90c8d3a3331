"""A step's two keys: that of its whole result, and that under which its units are stored."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from ..calls.call import Call, Slot
from ..calls.ignoring import Ignores
from ..hashing.node import Deferred, Ignoring
from ..hashing.pins import pins
from ..hashing.walk import Scope
from ..rows.jobs import Job, rows_key
from ..rows.options import Options, even_bounds, part_of
from ..rules.data.datasets import UNREAD_ROWS
from ..store.layout import Address, group_of

# Any option not named here counts, so one that a later release adds causes at worst a miss.
_HARMLESS = frozenset(
    "keep_in_memory load_from_cache_file cache_file_name cache_dir writer_batch_size num_proc "
    "suffix_template desc".split()
)
# These decide which units there are or how their outputs are written, and change no output.
_AROUND_UNITS = frozenset(
    "batch_size drop_last_batch features disable_nullable try_original_type on_mixed_types".split()
)
# These count through the form of the units or through their digests, even if they are ignored.
_FORM_OF_UNITS = ("batched", "input_columns", "remove_columns")
_KEYWORDS = ("fn_kwargs", "gen_kwargs")


class DatasetJob(Job):
    """`given` are the library's own options. For `from_generator` there is no dataset."""

    def __init__(
        self, step: str, function: Any, dataset: Any, given: dict[str, Any], options: Options
    ) -> None:
        self.step, self.given = step, given
        self._says_rowwise = options.rowwise and given["batched"]
        options = dataclasses.replace(
            options,
            rowwise=self._says_rowwise and not _nulls_spread(dataset, given),
            refresh=given.get("load_from_cache_file") is False,
        )
        super().__init__(function, options)
        if not function:
            self.name = self.full_name = step
        self.shares_inputs = _rows_see_their_batch(step, dataset, given)
        self.in_batches = bool(given.get("batched")) or self.shares_inputs
        if dataset is None:
            return
        self.features = dataset.features.copy()  # of the columns that the function is given
        if columns := self.columns("input_columns"):
            for name in self.features.keys() - columns:
                del self.features[name]
        self.format = dataset._format_type, dataset._format_kwargs
        self.form = {"step": step, "batched": bool(given["batched"]), "rowwise": options.rowwise}

    def columns(self, option: str) -> list[str]:
        return names_in(self.given.get(option))

    def refresh_if(self, refresh: bool) -> None:
        self.options = dataclasses.replace(self.options, refresh=refresh)

    def own_rows(self, total: int) -> range:
        size = self.given["batch_size"] if self.in_batches else 1
        drops = self.options.shard and self.given["batched"] and self.given.get("drop_last_batch")
        if drops and size and 0 < size <= total:
            total -= total % size  # the library would return a part of only those rows as it was
        return part_of(total, self.options.shard, size if size and size > 0 else total)

    def shard_bounds(self, rows: int) -> list[int]:
        """Where each process's rows start, and where the last one's stop."""
        return even_bounds(rows, max(1, min(self.given["num_proc"] or 1, rows)))

    def run_task(self, payload: Any, recorder: Any) -> None:
        payload.run(self, recorder)

    def ignores(self) -> Ignores:
        given = self.given.keys() | _keywords(self.given).keys()
        return Ignores(self.options.ignore, self.function, given)

    # The key of its segments

    def slots(self, ignores: Ignores) -> list[Slot]:
        parts = _parts(self.given, self.options.ignore, ignores)
        for name in _AROUND_UNITS.union(_FORM_OF_UNITS):
            parts.pop(name, None)
        parts["unit"] = self._unit()
        function = Ignoring(self.code(ignores), frozenset({UNREAD_ROWS}))
        slots = [Slot("", function), Slot("step", self.step)]
        slots.append(Slot("format", ignores.apply(self.format)))
        return slots + [Slot(name, parts[name]) for name in sorted(parts)]

    def _unit(self) -> dict[str, Any]:
        return {
            "batched": bool(self.given["batched"]),
            "rowwise": self.options.rowwise,
            "strict": self.options.strict,
            "input_columns": self.columns("input_columns"),
        }

    def _in_released_key(self) -> dict[str, Any]:
        removed = sorted(self.columns("remove_columns"))
        return {"remove_columns": removed, "features": self.features.to_dict()}

    def released_key(self, call: Call, is_copied: bool) -> Address | None:
        """That of release 0.2, which also held what today's digests of units do."""
        if self.option_slots:
            return None
        key = call.key_with("unit", self._unit() | self._in_released_key())
        return Address(group_of(self.name), rows_key(call, is_copied, key))

    def released_view(self) -> str:
        return xxh3_128_hexdigest(json.dumps(self._in_released_key(), default=str).encode())

    # The key of its whole result

    def whole_slots(self, dataset: Any, ignores: Ignores) -> list[Slot]:
        options = self.options
        parts = _parts(self.given, options.ignore, ignores)
        if not self.in_batches:
            parts.pop("batch_size", None)
            parts.pop("drop_last_batch", None)
        if self._says_rowwise:
            parts["rowwise"] = True
        slots = [Slot("", self.code(ignores)), Slot("step", self.step)]
        slots.append(Slot("dataset", Deferred(_rows, dataset)))
        slots += [Slot(name, parts[name]) for name in sorted(parts)]
        slots.append(Slot("num_proc", 1 if "num_proc" in options.ignore else self._count(dataset)))
        ours = {"keep=": options.keep, "stateless=": options.stateless, "shard=": options.shard}
        return [*slots, *self.option_slots, *(Slot(*item) for item in ours.items() if item[1])]

    def _count(self, dataset: Any) -> int:
        """The number of processes if a function without state could tell it, or else 1."""
        given = self.given
        if dataset is None:  # each process gets a share of the lists in gen_kwargs
            lists = [v for v in (given["gen_kwargs"] or {}).values() if isinstance(v, list)]
            return int(max(1, min(given["num_proc"] or 1, max(map(len, lists), default=1))))
        bounds = self.shard_bounds(len(self.own_rows(len(dataset))))
        count, size = len(bounds) - 1, given["batch_size"] or 0
        if given["with_rank"] or count < 2:
            return count
        if not self.in_batches:
            return 1
        if size <= 0 or any(start % size for start in bounds[:-1]):
            return count
        # The library returns a shard as it was if its only batch is dropped.
        return count if given.get("drop_last_batch") and bounds[-1] - bounds[-2] < size else 1

    def layout(self) -> dict[str, Any]:
        """How the work is cut up, where that is not the default.

        It is in no key, yet it can change the result: each process has its own copy of any state,
        and the library takes each column's type from the first rows that a process writes.
        """
        usual = {"num_proc": None, "writer_batch_size": 1000}
        found: dict[str, Any] = {
            name: self.given.get(name, usual[name]) for name in usual.keys() - self.options.ignore
        }
        if not found.get("num_proc"):
            found.pop("num_proc", None)
        return {name: value and int(value) for name, value in found.items() if value != usual[name]}


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    return next((options[name] for name in _KEYWORDS if options.get(name)), {})


def _parts(options: dict[str, Any], ignored: frozenset[str], ignores: Ignores) -> dict[str, Any]:
    """The options that count, each in one form."""
    parts = {k: v for k, v in options.items() if k not in _HARMLESS and k not in ignored}
    for name in parts.keys() & _KEYWORDS:
        counted = {k: v for k, v in _keywords(options).items() if k not in ignored}
        parts[name] = ignores.apply(counted)
    if parts.get("input_columns"):
        parts["input_columns"] = names_in(parts["input_columns"])
    if "remove_columns" in parts:
        parts["remove_columns"] = sorted(names_in(parts["remove_columns"]))
    if parts.get("features") is not None:
        parts["features"] = parts["features"].to_dict()
    if "split" in parts:
        parts["split"] = str(parts["split"])
    return parts


def names_in(columns: str | Iterable[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def _rows(dataset: Any, detail: None, scope: Scope) -> Any:
    """The function sees only rows, so its `text.split()` is no reading of `dataset.split`."""
    if dataset is None or id(dataset) in pins:
        return dataset
    node = scope.pickler.describe(dataset, scope)
    node.hides = None
    return node


def _rows_see_their_batch(step: str, dataset: Any, options: dict[str, Any]) -> bool:
    """An unbatched filter is still formatted a batch at a time, and a transform may pad that."""
    if step != "filter" or options["batched"]:
        return False
    return dataset._format_type == "custom" or _nulls_spread(dataset, options)


def _nulls_spread(dataset: Any, options: dict[str, Any]) -> bool:
    """Whether the format turns a batch's whole numbers into floats for a null among them."""
    if dataset._format_type in (None, "custom", "arrow", "polars"):
        return False
    given = names_in(options["input_columns"]) or dataset.column_names
    columns = (dataset.data.column(name) for name in dataset.column_names if name in given)
    return any(_has_nulls(chunk) for column in columns for chunk in column.chunks)


def _has_nulls(array: Any) -> bool:
    if isinstance(array, pa.ExtensionArray):
        return _has_nulls(array.storage)
    if array.null_count or not array.type.num_fields:
        return bool(array.null_count)
    inner = array.flatten() if pa.types.is_struct(array.type) else [array.values]
    return any(map(_has_nulls, inner))
