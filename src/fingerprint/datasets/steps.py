"""Runs the library's own steps, with its cache off and the rows going into our store."""

from __future__ import annotations

import errno
import functools
import inspect
import os
import secrets
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from datasets import Dataset, DatasetDict
from datasets.arrow_dataset import transmit_format
from datasets.dataset_dict import bind

from ..calls.attempt import MISS, Attempt
from ..calls.effects import Change
from ..calls.keys import identify
from ..hasher import announce
from ..report import warn
from ..store import rows
from ..store.stores import Location, absolute, disabled, open_store
from .options import call_for

# Taken now, since `patch` replaces them.
ORIGINALS = {"map": Dataset.map, "filter": Dataset.filter}

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Unkeyed(Exception):
    """Under `strict`, a step has no key, and its function has not run. The cause says why."""


class Settings(NamedTuple):
    store: Location
    ignore: Iterable[str]
    strict: bool = False  # store only what a hit can leave exactly as the run would
    on_unstored: Callable[[], None] | None = None
    last: bool = True  # no other split follows in the same step


def map(
    dataset: Any, /, *args: Any, store: Location = None, ignore: Iterable[str] = (), **kwargs: Any
) -> Any:
    """`Dataset.map` or `DatasetDict.map`, keyed by the rows, the function and the options.

    `store` is as for `cached`. `ignore` names options, `fn_kwargs` or captured variables.
    """
    return transform("map", dataset, args, kwargs, Settings(store, ignore))


def filter(
    dataset: Any, /, *args: Any, store: Location = None, ignore: Iterable[str] = (), **kwargs: Any
) -> Any:
    """`Dataset.filter` or `DatasetDict.filter`, cached as `map` is."""
    return transform("filter", dataset, args, kwargs, Settings(store, ignore))


def transform(
    step: str, dataset: Any, args: tuple[Any, ...], kwargs: dict[str, Any], settings: Settings
) -> Any:
    if isinstance(dataset, DatasetDict):
        options = options_of(getattr(DatasetDict, step), (dataset, *args), kwargs)
        function, with_split = options.pop("function"), options.pop("with_split", False)
        del options["cache_file_names"]
        splits = DatasetDict()
        for name, split in dataset.items():
            given = bind(function, name) if with_split else function
            last = len(splits) == len(dataset) - 1
            splits[name] = transform(step, split, (given,), options, settings._replace(last=last))
        return splits
    if not isinstance(dataset, Dataset):
        raise TypeError(f"{step} takes a Dataset or a DatasetDict, not {type(dataset).__name__}")
    options = options_of(ORIGINALS[step], (dataset, *args), kwargs)
    return transmit_format(_transform)(dataset, step, options, settings)


def _transform(dataset: Any, step: str, options: dict[str, Any], settings: Settings) -> Any:
    function = options.pop("function")

    def run(work: str | None, key: str) -> Any:
        # Filtering writes indices first. The rows that pass are stored afterwards.
        file = os.path.join(work, "rows.arrow") if work and step == "map" else None
        ours = {"cache_file_name": file, "keep_in_memory": file is None}
        ours |= {"new_fingerprint": key, "load_from_cache_file": False}
        result = ORIGINALS[step](dataset, function, **options | ours)
        if result._fingerprint == dataset._fingerprint:  # it ran for its side effects
            return MISS
        result.reset_format()  # the caller's format is put back, and may not pickle
        return result

    if not len(dataset) or dataset.list_indexes():
        result = run(None, secrets.token_hex(16))
    else:
        result = cached_step(step, function, dataset, options, settings, run)
    if result is MISS:
        return dataset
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
    """`run` takes a folder to write to, or None, and a key for the library to label rows with."""
    if disabled():
        return run(None, secrets.token_hex(16))
    try:
        call = call_for(step, function, dataset, options, settings.ignore)
    except Exception as error:
        if settings.strict:
            raise Unkeyed(str(error)) from error
        raise
    announce(call.graph)
    name, full_name = identify(function) if function else (step, step)
    refresh = options.get("load_from_cache_file") is False
    attempt = Attempt(open_store(absolute(settings.store)), call, full_name, refresh)
    if not settings.last:  # a hit would not leave the rows seen so far for the next split
        attempt.most_change = Change.CACHE
    computed: Any = None

    def compute() -> Any:
        nonlocal computed
        try:
            computed = run(attempt.work, call.key)
        except Exception as error:
            if not attempt.work or not _is_the_stores_fault(error, attempt.work):
                raise
            warn(f"cannot write rows to the store ({error}); running {name} again in memory")
            computed = run(None, call.key)
        return computed

    result = attempt.run(compute)
    if result is MISS:
        return result
    if result is computed:  # not stored, and its files have gone with the work folder
        result._fingerprint = secrets.token_hex(16)
        if settings.on_unstored:
            settings.on_unstored()
        return rows.detached(result) if step != "filter" else result
    return rows.detached(result, copy=True) if options["keep_in_memory"] else result


def _is_the_stores_fault(error: BaseException, work: str) -> bool:
    cause = error if isinstance(error, OSError) else error.__cause__
    return isinstance(cause, OSError) and (cause.errno in _NO_ROOM or not os.path.isdir(work))


def options_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by name, with the library's defaults."""
    bound = _signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    options = dict(bound.arguments)
    options.pop("self", None)
    more: dict[str, Any] = options.pop("kwargs", {})
    return options | more


_signature = functools.cache(inspect.signature)
