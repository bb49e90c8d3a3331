"""Runs the library's own steps, with its cache off."""

from __future__ import annotations

import functools
import inspect
import os
import secrets
from typing import Any

from datasets import Dataset

from .iterating import quickly_iterated

# Taken now, since `patch` replaces them.
ORIGINALS = {"map": Dataset.map, "filter": Dataset.filter, "from_generator": Dataset.from_generator}


def run_library(
    step: str,
    dataset: Any,
    given: dict[str, Any],
    function: Any,
    changed: dict[str, Any],
    work: str | None,
) -> Any:
    """It writes into the folder `work`, or else into memory."""
    file = work and os.path.join(work, f"rows-{secrets.token_hex(4)}.arrow")
    ours = {"cache_file_name": file, "keep_in_memory": file is None, "load_from_cache_file": False}
    # The library writes this into the file, whose name in the store is a digest of its bytes.
    ours["new_fingerprint"] = given["new_fingerprint"] or (
        "made" if work else secrets.token_hex(16)
    )
    by_row = step == "map" and not given["batched"] and not given["num_proc"]
    rows = quickly_iterated(dataset) if by_row and work else dataset
    result = ORIGINALS[step](rows, function, **given | changed | ours)
    return dataset if result is rows else result


def options_of(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by name, with the library's defaults."""
    bound = _signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    options = dict(bound.arguments)
    options.pop("self", None)
    more: dict[str, Any] = options.pop("kwargs", {})
    return options | more


_signature = functools.cache(inspect.signature)
