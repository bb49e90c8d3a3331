"""`Dataset.from_generator`, with the rows going into our store."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from typing import Any

from datasets import Dataset

from ..store import rows
from ..store.stores import Location
from .steps import Settings, cached_step, options_of


def from_generator(
    *args: Any, store: Location = None, ignore: Iterable[str] = (), **kwargs: Any
) -> Any:
    """`Dataset.from_generator`, keyed by the generator function and `gen_kwargs`.

    Name input files with `File` or `Path`, so that their content counts.
    """
    options = options_of(Dataset.from_generator, args, kwargs)
    if options.get("streaming"):  # nothing is written, so there is nothing to cache
        return Dataset.from_generator(**options)
    generator = options.pop("generator")
    if not callable(generator):
        raise TypeError("from_generator takes a generator function, not a running generator")

    def run(work: str | None, key: str) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:
            ours = {"cache_dir": work or spare, "fingerprint": key, "keep_in_memory": False}
            result = Dataset.from_generator(generator, **options | ours)
        return result if work else rows.detached(result)

    result = cached_step("from_generator", generator, None, options, Settings(store, ignore), run)
    result._fingerprint = options["fingerprint"] or result._fingerprint
    return result
