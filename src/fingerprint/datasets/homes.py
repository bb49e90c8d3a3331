"""Makes a result behave as the library's own would, although its files lie in the store.

The library decides by `cache_files` whether it pickles rows or paths, whether it keeps the indices
of a shuffle, a sort or a split, and which folder it refuses to save over.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..pickling import datasets as stored
from ..rules.code.hooks import wrapper_rule

# For each folder in the store, those in which the library would have put its rows.
_stands_for: dict[Path, set[Path]] = {}


def settle(source: Any, result: Any, keep_in_memory: bool) -> None:
    """`result` holds rows that a step has made of `source`."""
    if keep_in_memory or not source.cache_files:
        stored.detached(result, copy=keep_in_memory)
        return
    first = next(_folders(source))
    homes = {first, *_stands_for.get(first, ())}
    for folder in set(_folders(result)) - set(_folders(source)):
        _stands_for.setdefault(folder, set()).update(homes)
    _guard_saving()


def _folders(dataset: Any) -> Iterator[Path]:
    return (Path(file["filename"]).resolve().parent for file in dataset.cache_files)


@functools.cache
def _guard_saving() -> None:
    original = Dataset.save_to_disk

    @functools.wraps(original)
    def save_to_disk(self: Any, dataset_path: Any, *args: Any, **kwargs: Any) -> Any:
        target = Path(os.fspath(dataset_path).removeprefix("file://")).expanduser().resolve()
        if any(target in _stands_for.get(folder, ()) for folder in _folders(self)):
            raise PermissionError(
                f"Tried to overwrite {target} but a dataset can't overwrite itself."
            )
        return original(self, dataset_path, *args, **kwargs)

    Dataset.save_to_disk = save_to_disk


@wrapper_rule("fingerprint")
def _unguarded(function: Any) -> Any:
    return vars(function).get("__wrapped__") if function.__globals__ is globals() else None
