"""Routes the library's own steps through the store, for code that nobody has audited."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

from datasets import Dataset, IterableDataset, is_caching_enabled

from ..calls import journal
from ..calls.keys import identify
from ..report import warn
from ..rows.options import Options, checked
from ..rules.code.hooks import wrapper_rule
from ..store.stores import Location, disabled
from . import generating, library_cache
from .library import ORIGINALS, options_of
from .steps import transform
from .streams import STREAM_STEPS
from .wholes import Unkeyed

_CLEANUP = Dataset.cleanup_cache_files
_SUFFIX = options_of(ORIGINALS["map"], (None,), {})["suffix_template"]

_active: list[Patch] = []


class Patch:
    """What `patch` returns. Leaving it as a context manager undoes it."""

    def __init__(self, settings: Options) -> None:
        self._settings = settings
        self._warned: set[str] = set()

    def undo(self) -> None:
        if self in _active:
            _active.remove(self)
        if not _active:
            _install(ORIGINALS | {"cleanup_cache_files": _CLEANUP}, STREAM_STEPS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)


def patch(*, store: Location = None, ignore: Iterable[str] = ()) -> Patch:
    """Cache `Dataset.map`, `filter` and `from_generator`, until the patch is undone.

    The program does what it does without the patch. A step that cannot be cached on those terms
    is left to the library, as is any step on a stream. `ignore`
    names options, such as "num_proc", for every step.
    """
    options = checked({"store": store, "ignore": ignore})
    started = Patch(dataclasses.replace(options, strict=True))
    _active.append(started)
    routed = {step: _routed(step) for step in ORIGINALS}
    noted = {step: _noted(step) for step in STREAM_STEPS}
    _install(routed | {"cleanup_cache_files": _cleanup_cache_files}, noted)
    return started


def _install(functions: dict[str, Any], of_streams: dict[str, Any]) -> None:
    for name, function in functions.items():
        setattr(Dataset, name, staticmethod(function) if name == "from_generator" else function)
    for name, function in of_streams.items():
        setattr(IterableDataset, name, function)


def _noted(step: str) -> Callable[..., Any]:
    """A stream may not fit on the disk, so it is stored only where the program asks for that."""
    original = STREAM_STEPS[step]

    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        function = options_of(original, args, kwargs)["function"]
        internal = sys._getframe(1).f_globals.get("__name__") == IterableDataset.__module__
        if callable(function) and _active and not (internal or disabled()):
            cause = f"it is a step on a stream, whose rows only fp.datasets.{step} stores"
            journal.uncached(identify(function)[0], cause)
        return result

    return noted


def _routed(step: str) -> Callable[..., Any]:
    original = ORIGINALS[step]

    @functools.wraps(original)
    def routed(*args: Any, **kwargs: Any) -> Any:
        # The library builds filter, cast and others on map, and expects its own behaviour there.
        internal = sys._getframe(1).f_globals.get("__name__") == Dataset.__module__
        options = None if internal or not _active or disabled() else _valid(step, args, kwargs)
        if options is None:
            return original(*args, **kwargs)
        dataset = None if step == "from_generator" else args[0]
        return _run(_active[-1], step, dataset, options)

    return routed


def _valid(step: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The options of a call, or None if the library should refuse it in its own words."""
    try:
        options = options_of(ORIGINALS[step], args, kwargs)
    except TypeError:
        return None
    if step == "from_generator":
        return options if callable(options["generator"]) else None
    return options if args and isinstance(args[0], Dataset) else None


def _run(patch: Patch, step: str, dataset: Any, options: dict[str, Any]) -> Any:
    function = options["generator" if dataset is None else "function"]
    name = identify(function)[0] if callable(function) else step
    if (cause := _left_to_the_library(options)) is None:
        try:
            return _cached(step, dataset, options, patch._settings, name)
        except Unkeyed as error:
            cause = str(error.__cause__ or error)
        patch._warn_once(f"leaving {name} to datasets, since it has no key: {cause}")
    journal.uncached(name, cause.splitlines()[0])
    if dataset is None:
        return ORIGINALS[step](**options)
    return ORIGINALS[step](dataset, **options)


def _left_to_the_library(options: dict[str, Any]) -> str | None:
    """The reason, if the program manages this step's cache itself."""
    if not is_caching_enabled():
        return "the program called datasets.disable_caching()"
    for name in ("cache_file_name", "new_fingerprint", "fingerprint"):
        if options.get(name) is not None:
            return f"the program passes {name}="
    # These two are in no key, so a hit would hide the library's error about a bad one.
    if options.get("suffix_template", _SUFFIX) != _SUFFIX:
        return "the program passes suffix_template="
    count = options["num_proc"]
    if count is not None and (not isinstance(count, int) or count < 0):
        return f"the program passes num_proc={count!r}"
    return None


def _cached(step: str, dataset: Any, options: dict[str, Any], settings: Options, name: str) -> Any:
    file = library_cache.cache_file(step, dataset, options)  # now, before the step changes state
    if file and os.path.exists(file.path) and options.get("load_from_cache_file") is not False:
        journal.uncached(name, "it cannot be stored, so its rows came from the cache of datasets")
        return file.load(dataset, options)

    if dataset is None:
        result, is_stored = generating.generate(options, settings)
    else:
        result, is_stored = transform(step, dataset, (), options, settings)
    if file and not is_stored and result is not dataset and file.save(result):
        return file.load(dataset, options)
    return result


@functools.wraps(_CLEANUP)
def _cleanup_cache_files(self: Any) -> Any:
    removed = _CLEANUP(self)
    if _active and not disabled():
        _active[-1]._warn_once(
            "cleanup_cache_files() leaves the rows in fingerprint's store, which other programs "
            "may be using; free them with `fingerprint cache prune --older-than 30d` or "
            "`fingerprint cache clear`, or set FINGERPRINT_MAX_SIZE=50GB"
        )
    return removed


@wrapper_rule("fingerprint")
def _unpatched(function: Any) -> Any:
    """A key that holds `Dataset.map` is the same with the patch as without it."""
    return vars(function).get("__wrapped__") if function.__globals__ is globals() else None
