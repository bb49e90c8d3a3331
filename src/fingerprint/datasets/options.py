"""A step's two keys: that of its whole result, and that under which its units are stored."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pyarrow as pa

from ..calls.call import Call, Slot
from ..calls.ignoring import Ignores, names_from
from ..calls.keys import identify
from ..hashing.node import Deferred, Ignoring
from ..hashing.pins import pins
from ..hashing.walk import Scope
from ..rules.data.datasets import UNREAD_ROWS
from ..store.stores import Location

# Any option not named here counts, so one that a later release adds causes at worst a miss.
_HARMLESS = frozenset(
    "keep_in_memory load_from_cache_file cache_file_name cache_dir writer_batch_size num_proc "
    "suffix_template desc".split()
)
# These decide which units there are or how their outputs are written, and change no output.
_AROUND_UNITS = frozenset(
    "batch_size drop_last_batch features disable_nullable try_original_type on_mixed_types".split()
)
# Outputs are stored in a form that depends on these, so they count even if they are ignored.
_FORM_OF_UNITS = ("batched", "input_columns", "remove_columns")
_KEYWORDS = ("fn_kwargs", "gen_kwargs")


class Settings(NamedTuple):
    """What a step is told besides the library's options."""

    store: Location
    ignore: Iterable[str]
    strict: bool = False  # store only what a hit can leave exactly as the run would
    on_unstored: Callable[[], None] | None = None
    rowwise: bool = False
    executor: Any = None


@dataclasses.dataclass
class Recipe:
    """All that a process needs to run a step's function on some rows, and to key it."""

    step: str
    function: Any
    options: dict[str, Any]
    features: Any  # of the columns that the function is given
    format: tuple[str | None, dict[str, Any]]
    ignore: frozenset[str]
    strict: bool
    rowwise: bool
    rows_see_their_batch: bool

    @classmethod
    def of(
        cls, step: str, function: Any, dataset: Any, options: dict[str, Any], settings: Settings
    ) -> Recipe:
        features = dataset.features.copy()
        if given := _names(options["input_columns"]):
            for name in features.keys() - given:
                del features[name]
        return cls(
            step,
            function,
            options,
            features,
            (dataset._format_type, dataset._format_kwargs),
            names_from(settings.ignore),
            settings.strict,
            bool(settings.rowwise and options["batched"]) and not _nulls_spread(dataset, options),
            _rows_see_their_batch(step, dataset, options),
        )

    def columns(self, option: str) -> list[str]:
        return _names(self.options.get(option))

    def call(self) -> Call:
        """The call without a dataset, whose key is that of the segments."""
        ignores = _ignores(self.function, self.options, self.ignore)
        parts = _parts(self.options, self.ignore, ignores)
        for name in _AROUND_UNITS.union(_FORM_OF_UNITS):
            parts.pop(name, None)
        parts["unit"] = {
            "batched": bool(self.options["batched"]),
            "rowwise": self.rowwise,
            "strict": self.strict,
            "input_columns": self.columns("input_columns"),
            "remove_columns": sorted(self.columns("remove_columns")),
            "features": self.features.to_dict(),
        }
        function = Ignoring(ignores.apply(self.function), frozenset({UNREAD_ROWS}))
        slots = [Slot("", function), Slot("step", self.step)]
        slots.append(Slot("format", ignores.apply(self.format)))
        slots += [Slot(name, parts[name]) for name in sorted(parts)]
        return Call(identify(self.function)[0], slots, ignores, self.strict)


def whole_slots(
    step: str, function: Any, dataset: Any, options: dict[str, Any], settings: Settings
) -> tuple[list[Slot], Ignores]:
    ignored = names_from(settings.ignore)
    ignores = _ignores(function, options, ignored)
    parts = _parts(options, ignored, ignores)
    in_batches = options.get("batched") or _rows_see_their_batch(step, dataset, options)
    if not in_batches:
        parts.pop("batch_size", None)
        parts.pop("drop_last_batch", None)
    if settings.rowwise and options["batched"]:
        parts["rowwise"] = True
    slots = [Slot("", ignores.apply(function))]
    slots += [Slot("step", step), Slot("dataset", Deferred(_rows, dataset))]
    slots += [Slot(name, parts[name]) for name in sorted(parts)]
    count = 1 if "num_proc" in ignored else _processes(dataset, options, bool(in_batches))
    return [*slots, Slot("num_proc", count)], ignores


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    return next((options[name] for name in _KEYWORDS if options.get(name)), {})


def _ignores(function: Any, options: dict[str, Any], ignored: frozenset[str]) -> Ignores:
    return Ignores(ignored, function, options.keys() | _keywords(options).keys())


def _parts(options: dict[str, Any], ignored: frozenset[str], ignores: Ignores) -> dict[str, Any]:
    """The options that count, each in one form."""
    parts = {k: v for k, v in options.items() if k not in _HARMLESS and k not in ignored}
    for name in parts.keys() & _KEYWORDS:
        counted = {k: v for k, v in _keywords(options).items() if k not in ignored}
        parts[name] = ignores.apply(counted)
    if parts.get("input_columns"):
        parts["input_columns"] = _names(parts["input_columns"])
    if "remove_columns" in parts:
        parts["remove_columns"] = sorted(_names(parts["remove_columns"]))
    if parts.get("features") is not None:
        parts["features"] = parts["features"].to_dict()
    if "split" in parts:
        parts["split"] = str(parts["split"])
    return parts


def _names(columns: str | Iterable[str] | None) -> list[str]:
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
    given = _names(options["input_columns"]) or dataset.column_names
    columns = (dataset.data.column(name) for name in dataset.column_names if name in given)
    return any(_has_nulls(chunk) for column in columns for chunk in column.chunks)


def _has_nulls(array: Any) -> bool:
    if isinstance(array, pa.ExtensionArray):
        return _has_nulls(array.storage)
    if array.null_count or not array.type.num_fields:
        return bool(array.null_count)
    inner = array.flatten() if pa.types.is_struct(array.type) else [array.values]
    return any(map(_has_nulls, inner))


def shard_bounds(rows: int, num_proc: int | None) -> list[int]:
    """Where each process's rows start, and where the last one's stop."""
    count = max(1, min(num_proc or 1, rows))
    share, longer = divmod(rows, count)
    return [share * rank + min(rank, longer) for rank in range(count + 1)]


def _processes(dataset: Any, options: dict[str, Any], in_batches: bool) -> int:
    """The number of processes if a function without state could tell it, or else 1."""
    if dataset is None:  # each process gets a share of the lists in gen_kwargs
        lists = [v for v in (options["gen_kwargs"] or {}).values() if isinstance(v, list)]
        return int(max(1, min(options["num_proc"] or 1, max(map(len, lists), default=1))))
    bounds = shard_bounds(len(dataset), options["num_proc"])
    count, size = len(bounds) - 1, options["batch_size"] or 0
    if options["with_rank"] or count < 2:
        return count
    if not in_batches:
        return 1
    if size <= 0 or any(start % size for start in bounds[:-1]):
        return count
    # The library returns a shard as it was if its only batch is dropped.
    return count if options.get("drop_last_batch") and bounds[-1] - bounds[-2] < size else 1


def layout_of(options: dict[str, Any], ignore: Iterable[str]) -> dict[str, Any]:
    """How the work is cut up, where that is not the default.

    It is in no key, yet it can change the result: each process has its own copy of any state, and
    the library takes each column's type from the first rows that a process writes.
    """
    usual = {"num_proc": None, "writer_batch_size": 1000}
    given: dict[str, Any] = {
        name: options.get(name, usual[name]) for name in usual.keys() - names_from(ignore)
    }
    if not given.get("num_proc"):
        given.pop("num_proc", None)
    return {name: given[name] and int(given[name]) for name in given if given[name] != usual[name]}
