"""Runs the library's own steps, with its cache off and the rows going into our store."""

from __future__ import annotations

import functools
import inspect
import os
import secrets
from collections.abc import Callable, Iterable
from typing import Any

from datasets import Dataset, DatasetDict, dataset_dict
from datasets.arrow_dataset import transmit_format

from ..calls.attempt import Attempt
from ..calls.trace import Computed
from ..pickling import datasets as rows
from ..store.stores import Location, disabled
from . import executors, filters, reusing, wholes
from .iterating import quickly_iterated
from .options import Recipe, Settings
from .wholes import Unkeyed

__all__ = [
    "ORIGINALS",
    "Settings",
    "Unkeyed",
    "cached_step",
    "filter",
    "map",
    "options_of",
    "transform",
]

# Taken now, since `patch` replaces them.
ORIGINALS = {"map": Dataset.map, "filter": Dataset.filter}


def map(
    dataset: Any,
    /,
    *args: Any,
    store: Location = None,
    ignore: Iterable[str] = (),
    rowwise: bool = False,
    executor: Any = None,
    **kwargs: Any,
) -> Any:
    """`Dataset.map` or `DatasetDict.map`, which computes only the rows that it has not seen.

    `store` and `ignore` are as for `cached`; `ignore` may also name options and `fn_kwargs`.
    `rowwise` vouches that a batched function treats each row on its own, so that rows are reused
    whatever batch they fall in. `executor` is a Dask client or a `concurrent.futures.Executor`.
    """
    settings = Settings(store, ignore, rowwise=rowwise, executor=executor)
    return transform("map", dataset, args, kwargs, settings)


def filter(
    dataset: Any,
    /,
    *args: Any,
    store: Location = None,
    ignore: Iterable[str] = (),
    rowwise: bool = False,
    executor: Any = None,
    **kwargs: Any,
) -> Any:
    """`Dataset.filter` or `DatasetDict.filter`, cached as `map` is."""
    settings = Settings(store, ignore, rowwise=rowwise, executor=executor)
    return transform("filter", dataset, args, kwargs, settings)


def transform(
    step: str, dataset: Any, args: tuple[Any, ...], kwargs: dict[str, Any], settings: Settings
) -> Any:
    executors.check(settings.executor)
    if not isinstance(settings.ignore, str):
        settings = settings._replace(ignore=tuple(settings.ignore))
    if isinstance(dataset, DatasetDict):
        options = options_of(getattr(DatasetDict, step), (dataset, *args), kwargs)
        function, with_split = options.pop("function"), options.pop("with_split", False)
        del options["cache_file_names"]
        splits = DatasetDict()
        for name, split in dataset.items():
            given = dataset_dict.bind(function, name) if with_split else function
            splits[name] = transform(step, split, (given,), options, settings)
        return splits
    if not isinstance(dataset, Dataset):
        raise TypeError(f"{step} takes a Dataset or a DatasetDict, not {type(dataset).__name__}")
    options = options_of(ORIGINALS[step], (dataset, *args), kwargs)
    function = options.pop("function")
    if disabled() or not len(dataset) or dataset.list_indexes() or _is_refused(dataset, options):
        key = options["new_fingerprint"] or secrets.token_hex(16)
        return _library(step, dataset, function, options, None, key)
    result = _transform(dataset, step, function, options, settings)
    # Around nothing, since a warning would point at the library's wrapper.
    return transmit_format(lambda _: result)(dataset)


def _is_refused(dataset: Any, options: dict[str, Any]) -> bool:
    """Whether the library will raise at once, in which case a hit must not hide its error."""
    named = [options["input_columns"], options.get("remove_columns")]
    columns = {c for names in named for c in ([names] if isinstance(names, str) else names or ())}
    return (options["num_proc"] or 0) < 0 or not columns <= set(dataset.column_names)


def _library(
    step: str, dataset: Any, function: Any, options: dict[str, Any], work: str | None, key: str
) -> Any:
    """The library's step. It writes into the folder `work`, or else into memory."""
    file = work and os.path.join(work, "rows.arrow")
    ours = {"cache_file_name": file, "keep_in_memory": file is None}
    ours |= {"new_fingerprint": key, "load_from_cache_file": False}
    by_row = step == "map" and not options["batched"] and not options["num_proc"]
    given = quickly_iterated(dataset) if by_row and work else dataset
    result = ORIGINALS[step](given, function, **options | ours)
    return dataset if result is given else result


def _transform(
    dataset: Any, step: str, function: Any, options: dict[str, Any], settings: Settings
) -> Any:
    def run(attempt: Attempt | None) -> Any:
        work, key = (attempt.work, attempt.call.key) if attempt else (None, secrets.token_hex(16))

        def library(function: Any, changed: dict[str, Any]) -> Any:
            return _library(step, dataset, function, options | changed, work, key)

        if attempt and function:
            recipe = Recipe.of(step, function, dataset, options, settings)
            computed = reusing.run(attempt, recipe, dataset, settings, library)
        else:
            if attempt:
                attempt.missed()
            computed = Computed(library(function, {}))
        result = computed.value
        if result._fingerprint == dataset._fingerprint:  # it ran for its side effects
            return computed._replace(value=None, is_whole=False)
        if step == "filter":
            value = {"passed": filters.passed(dataset, result)}
            return computed._replace(value=value, is_variant=True)
        result.reset_format()  # the caller's format is put back, and may not pickle
        return computed

    result, stored = wholes.cached(step, function, dataset, options, settings, run)
    if result is None:
        return dataset
    places = result["passed"] if isinstance(result, dict) else None
    if stored and options["keep_in_memory"]:
        rows.detached(result if places is None else places, copy=True)
    if places is not None:
        result = filters.selected(dataset, places)
    else:
        # The description and the split's name are not in the key, so they come from this input.
        features, result._info, result._split = result.features, dataset.info.copy(), dataset.split
        result.info.features = features
    result._fingerprint = options["new_fingerprint"] or result._fingerprint
    return result


def cached_step(
    step: str,
    function: Any,
    dataset: Any,
    options: dict[str, Any],
    settings: Settings,
    run: Callable[[str | None, str], Any],
) -> Any:
    """A step that is cached only as a whole.

    `run` takes a folder to write to, or None, and a key for the library to label rows with.
    """

    def compute(attempt: Attempt | None) -> Any:
        if attempt is None:
            return Computed(run(None, secrets.token_hex(16)))
        attempt.missed()
        return Computed(run(attempt.work, attempt.call.key))

    if disabled():
        return compute(None).value
    result, stored = wholes.cached(step, function, dataset, options, settings, compute)
    return rows.detached(result, copy=True) if stored and options["keep_in_memory"] else result


def options_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by name, with the library's defaults."""
    bound = _signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    options = dict(bound.arguments)
    options.pop("self", None)
    more: dict[str, Any] = options.pop("kwargs", {})
    return options | more


_signature = functools.cache(inspect.signature)
