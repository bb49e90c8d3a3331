"""Makes a result behave as the library's own would, although its files lie in the store.

The library decides by `cache_files` whether it pickles rows or paths, whether it keeps the indices
of a shuffle, a sort or a split, and which folder it refuses to save over.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datasets import Dataset
from datasets.table import ConcatenationTable, MemoryMappedTable

from ..pickling import datasets as stored
from ..rules.code.hooks import wrapper_rule
from ..rules.data import mapped

# For each folder in the store, those in which the library would have put its rows.
_stands_for: dict[Path, set[Path]] = {}
_lent: set[Path] = set()  # the files from which results take columns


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


def lent(dataset: Any) -> Any:
    """A dataset's table, for a result to take columns from. No later content can get into that."""
    _guard_saving()
    rows = [list(map(_pinned, row)) for row in mapped.layout(dataset.data)]
    return ConcatenationTable(dataset.data.table, rows)


def _pinned(block: Any) -> Any:
    if not isinstance(block, MemoryMappedTable):
        return block
    _lent.add(Path(block.path).resolve())
    check: Any = "slice", (_Unchanged(block.path, _version(block.path)),), {}
    return MemoryMappedTable(block.table, block.path, [*block.replays, check])


def _version(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


class _Unchanged(int):
    """The number 0. A pickled table is a path and steps to replay, and this makes one a check."""

    path: str
    version: tuple[int, int] | None

    def __new__(cls, path: str, version: tuple[int, int] | None) -> _Unchanged:
        zero = super().__new__(cls)
        zero.path, zero.version = path, version
        return zero

    def __deepcopy__(self, memo: Any) -> _Unchanged:
        return self

    def __reduce__(self) -> Any:
        return unchanged, (self.path, self.version)


def unchanged(path: str, version: tuple[int, int] | None) -> int:
    """Users' pickles name this function, so it must stay here."""
    if _version(path) != version:
        raise FileNotFoundError(
            f"this dataset takes columns from {path}, which has been changed or removed; "
            "run its step again, and keep such a result with save_to_disk"
        )
    return _Unchanged(path, version)


def _spare_lent_files(folder: Path) -> None:
    """The library would write into them. It gets copies, so a result keeps what it has mapped."""
    for path in [path for path in _lent if path.parent == folder]:
        if re.fullmatch(r"data-\d+-of-\d+\.arrow", path.name):
            _lent.remove(path)
            with contextlib.suppress(OSError):  # Windows, which then refuses the write too
                spare = shutil.copy(path, path.with_suffix(".tmp"))
                os.replace(spare, path)


def _folders(dataset: Any) -> Iterator[Path]:
    return (Path(file["filename"]).resolve().parent for file in dataset.cache_files)


@functools.cache
def _guard_saving() -> None:
    original = Dataset.save_to_disk

    @functools.wraps(original)
    def save_to_disk(self: Any, dataset_path: Any, *args: Any, **kwargs: Any) -> Any:
        target = Path(os.fspath(dataset_path).removeprefix("file://")).expanduser().resolve()
        folders = set(_folders(self))
        if not target.exists() and target in folders:  # its source has been removed
            self = stored.detached(copy.copy(self))
        elif target.exists() and any(target in _stands_for.get(each, ()) for each in folders):
            raise PermissionError(
                f"Tried to overwrite {target} but a dataset can't overwrite itself."
            )
        if target not in folders:
            _spare_lent_files(target)
        return original(self, dataset_path, *args, **kwargs)

    Dataset.save_to_disk = save_to_disk


@wrapper_rule("fingerprint")
def _unguarded(function: Any) -> Any:
    return vars(function).get("__wrapped__") if function.__globals__ is globals() else None
