"""Cutting a strided array into pieces that are cheap to copy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ...hashing.errors import UnhashableError
from ...hashing.stream import WINDOW

_MOST_REPEATED = 32 << 30  # bytes


def refuse_vast_view(shape: Sequence[int], strides: Sequence[int], item_size: int) -> None:
    """A broadcast array has the key of its copy, so reading it takes as long. Strides in bytes."""
    size = math.prod(shape) * item_size
    if size > _MOST_REPEATED:
        span = sum((length - 1) * abs(step) for length, step in zip(shape, strides, strict=True))
        if size - span > _MOST_REPEATED:
            raise UnhashableError(
                f"it is a view that repeats its memory to fill {size >> 30:,} GiB; "
                "pass the array that it was made from, and make the view inside the function"
            )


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
