"""Cutting a strided array into pieces that are cheap to copy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...hashing.stream import WINDOW


def windows(array: Any, item_size: int) -> Iterator[Any]:
    """Views of a numpy array or a tensor that cover it in row-major order."""
    size = item_size
    for length in array.shape:
        size *= length
    if size <= WINDOW or not array.shape:
        yield array
        return
    rows = array.shape[0]
    step = WINDOW // (size // rows)
    for start in range(0, rows, step or 1):
        if step:
            yield array[start : start + step]
        else:
            yield from windows(array[start, ...], item_size)
