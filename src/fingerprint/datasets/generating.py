"""`Dataset.from_generator`, with the rows going into our store."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from typing import Any

from datasets import Dataset

from ..pickling import datasets as rows
from ..store.stores import Location
from .steps import Settings, cached_step, options_of

ORIGINAL = Dataset.from_generator  # taken now, since `patch` replaces it


def from_generator(
    *args: Any, store: Location = None, ignore: Iterable[str] = (), **kwargs: Any
) -> Any:
    """`Dataset.from_generator`, keyed by the generator function and `gen_kwargs`.

    It runs again if a file that the generator read has changed.
    """
    return generate(options_of(ORIGINAL, args, kwargs), Settings(store, ignore))


def generate(options: dict[str, Any], settings: Settings) -> Any:
    if options.get("streaming"):  # nothing is written, so there is nothing to cache
        return ORIGINAL(**options)
    options = dict(options)
    generator = options.pop("generator")
    if not callable(generator):
        raise TypeError("from_generator takes a generator function, not a running generator")

    def run(work: str | None, key: str) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:
            ours = {"cache_dir": work or spare, "keep_in_memory": False}
            if "fingerprint" in options:  # later releases take it, and then do not hash
                ours["fingerprint"] = key
            result = ORIGINAL(generator, **options | ours)
        return result if work else rows.detached(result)

    result = cached_step("from_generator", generator, None, options, settings, run)
    result._fingerprint = options.get("fingerprint") or result._fingerprint
    return result
