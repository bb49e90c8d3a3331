"""`map` and `filter`."""

from __future__ import annotations

import dataclasses
from typing import Any

from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict, dataset_dict
from datasets.arrow_dataset import transmit_format

from .. import inputs
from ..report import warn
from ..rows import earlier
from ..rows.options import NAMES, Options, checked
from ..store.stores import disabled
from . import growing, supported
from .jobs import DatasetJob, names_in
from .library import ORIGINALS, options_of, run_library
from .streams import streamed
from .transforming import Transformation


def map(dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The library's `map`, which computes only the rows that it has not seen.

    It takes a `Dataset`, an `IterableDataset` or a dict of either. A stream's rows are stored as
    they are read, and it takes neither `shard` nor `executor`.

    Besides the library's arguments, it takes these.

    store, ignore, depends, version, expires: as for `cached`. `ignore` may also name options and
        `fn_kwargs`.
    keep: is given each row's output, or each batch's. What it refuses is computed again next time.
    rowwise: vouches that a batched function treats each row on its own.
    stateless: vouches that what the function changes affects no later row.
    reuse: an earlier key, whose rows an edit has left right.
    shard: `(index, count)`, for one contiguous part of the result.
    executor: a Dask client, a `fingerprint.ray.Executor` or a `concurrent.futures.Executor`.
    """
    return _step("map", dataset, args, kwargs)


def filter(dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The library's `filter`, cached as `map` is."""
    return _step("filter", dataset, args, kwargs)


def _step(step: str, dataset: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    options = checked({name: kwargs.pop(name) for name in NAMES & kwargs.keys()})  # type: ignore[arg-type]
    if not isinstance(dataset, (DatasetDict, IterableDatasetDict)):
        return _of_split(step, dataset, args, kwargs, options)
    kind = DatasetDict if isinstance(dataset, DatasetDict) else IterableDatasetDict
    given = options_of(getattr(kind, step), (dataset, *args), kwargs)
    function, with_split = given.pop("function"), given.pop("with_split", False)
    given.pop("cache_file_names", None)
    if with_split and options.reuse:
        raise ValueError(
            "reuse= names the rows of one split, and with with_split=True each split has its own; "
            "run the step on that split alone"
        )
    splits = kind()
    for name, split in dataset.items():
        own = dataset_dict.bind(function, name) if with_split else function
        splits[name] = _of_split(step, split, (own,), given, options)
        if kind is IterableDatasetDict or len(split):  # the first has taken the rows for all
            options = dataclasses.replace(options, reuse=None)
    return splits


def _of_split(
    step: str, dataset: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Any:
    if isinstance(dataset, IterableDataset):
        return streamed(step, dataset, args, kwargs, options)
    if not isinstance(dataset, Dataset):
        kind = type(dataset).__name__
        raise TypeError(f"{step} takes a Dataset, an IterableDataset or a dict of them, not {kind}")
    return transform(step, dataset, args, kwargs, options)[0]


def transform(
    step: str, dataset: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Any, bool]:
    """The result, and whether there is no need to keep it elsewhere."""
    given = options_of(ORIGINALS[step], (dataset, *args), kwargs)
    function = given.pop("function")
    if _is_refused(dataset, given) or not len(dataset):
        return run_library(step, dataset, given, function, {}, None), True
    if missing := not disabled() and supported.missing_name():
        warn(f"not caching this step: {missing}; upgrade dataset-fingerprint")
    if (missing or disabled() or dataset.list_indexes()) and not options.shard:
        return run_library(step, dataset, given, function, {}, None), not missing
    job = DatasetJob(step, function, dataset, given, options)
    rows = job.own_rows(len(dataset))
    if missing or disabled() or not rows:
        return _uncached_shard(job, dataset, rows), True
    if options.reuse and function:
        with inputs.unwatched():
            earlier.take_over(job)
    result, is_stored = Transformation(job, dataset, options.executor).result()
    # Around nothing, since a warning would point at the library's wrapper.
    return transmit_format(lambda _: result)(dataset), is_stored


def _is_refused(dataset: Any, given: dict[str, Any]) -> bool:
    """Whether the library will raise at once, in which case a hit must not hide its error."""
    columns = {*names_in(given["input_columns"]), *names_in(given.get("remove_columns"))}
    return (given["num_proc"] or 0) < 0 or not columns <= set(dataset.column_names)


def _uncached_shard(job: DatasetJob, dataset: Any, rows: range) -> Any:
    """The function is given the indices of the whole dataset."""
    function, position = job.function, -1 - bool(job.given["with_rank"])

    def shifted(arguments: tuple[Any, ...]) -> list[Any]:
        found, places = list(arguments), arguments[position]
        is_batch = type(places) is list
        found[position] = [rows[place] for place in places] if is_batch else rows[places]
        return found

    def now(*arguments: Any, **keywords: Any) -> Any:
        return function(*shifted(arguments), **keywords)

    async def later(*arguments: Any, **keywords: Any) -> Any:
        return await function(*shifted(arguments), **keywords)

    own = (later if job.is_async else now) if function and job.given["with_indices"] else function
    return run_library(job.step, growing.rows_of(dataset, rows), job.given, own, {}, None)
