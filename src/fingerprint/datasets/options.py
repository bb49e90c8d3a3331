"""Which of the library's options can change the rows."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterable
from typing import Any

from ..calls.call import Call, Slot
from ..calls.drift import Drift
from ..calls.effects import nodes_below
from ..calls.keys import captured_variables, identify, innermost, names_from
from ..hashing.node import Deferred, Ignoring
from ..hashing.pins import pins
from ..hashing.walk import Scope

# Any option not named here counts, so one that a later release adds causes at worst a miss.
_HARMLESS = frozenset(
    "keep_in_memory load_from_cache_file cache_file_name cache_dir writer_batch_size num_proc "
    "suffix_template desc".split()
)
_KEYWORDS = ("fn_kwargs", "gen_kwargs")

_MOST_FUNCTIONS = 64
_drifts: dict[Hashable, Drift] = {}


def call_for(
    step: str, function: Any, dataset: Any, options: dict[str, Any], ignore: str | Iterable[str]
) -> Call:
    ignored = names_from(ignore)
    keywords: dict[str, Any] = next((options[name] for name in _KEYWORDS if options.get(name)), {})
    captured = captured_variables(function, ignored)
    if unknown := sorted(ignored - options.keys() - keywords.keys() - captured.keys(), key=str):
        raise ValueError(
            f"ignore= names {unknown[0]!r}, which is not an option of {step}, a keyword argument "
            "for the function or a variable that it captures"
        )
    parts = {name: value for name, value in options.items() if name not in _HARMLESS}
    for name in parts.keys() & _KEYWORDS:
        parts[name] = {k: v for k, v in keywords.items() if k not in ignored}
    if not options.get("batched"):
        parts.pop("batch_size", None)
        parts.pop("drop_last_batch", None)
    for name in parts.keys() & {"input_columns", "remove_columns"}:
        names = [parts[name]] if isinstance(parts[name], str) else parts[name]
        parts[name] = sorted(names or ()) if name == "remove_columns" else names and list(names)
    if parts.get("features") is not None:
        parts["features"] = parts["features"].to_dict()
    if "split" in parts:
        parts["split"] = str(parts["split"])
    slots = [Slot("", Ignoring(function, frozenset(captured.values())), _drift(function))]
    slots += [Slot("step", step), Slot("dataset", Deferred(_rows, dataset))]
    slots += [Slot(name, parts[name]) for name in sorted(parts) if name not in ignored]
    name = identify(function)[0] if function else step
    count = 1 if "num_proc" in ignored else _processes(dataset, options)
    call = Call(name, [*slots, Slot("num_proc", count)])
    wanted = options["num_proc"] or 1
    if (
        count < wanted
        and "num_proc" not in ignored
        and call.effects.carries_state(keywords, nodes_below(call.graph.root))
    ):
        # Each process has its own copy of a set of rows seen, or of a random generator.
        return Call(name, [*slots, Slot("num_proc", wanted)])
    return call


def _rows(dataset: Any, detail: None, scope: Scope) -> Any:
    """The function sees only rows, so its `text.split()` is no reading of `dataset.split`."""
    if dataset is None or id(dataset) in pins:
        return dataset
    node = scope.pickler.describe(dataset, scope)
    node.hides = None
    return node


def _drift(function: Any) -> Drift:
    """One for each function's state. A lambda that is made anew for each step shares its state."""
    inner = innermost(function)
    owner = getattr(function, "__self__", None)
    state = (
        [inner.__code__, inner.__globals__, *(inner.__closure__ or ())]
        if inspect.isfunction(inner)
        else [inner]
    )
    if len(_drifts) >= _MOST_FUNCTIONS:
        _drifts.clear()
    return _drifts.setdefault((id(owner), *map(id, state)), Drift())


def _processes(dataset: Any, options: dict[str, Any]) -> int:
    """The number of processes if the function could tell it, or else 1."""
    count = options["num_proc"] or 1
    if dataset is None:  # each process gets a share of the lists in gen_kwargs
        lists = [v for v in (options["gen_kwargs"] or {}).values() if isinstance(v, list)]
        return int(max(1, min(count, max(map(len, lists), default=1))))
    count = min(count, len(dataset))
    if options["with_rank"] or count < 2:
        return int(count)
    if not options["batched"]:
        return 1
    size, (share, longer) = options["batch_size"] or 0, divmod(len(dataset), count)
    starts = [share * rank + min(rank, longer) for rank in range(1, count)]
    return 1 if size > 0 and not any(start % size for start in starts) else int(count)
