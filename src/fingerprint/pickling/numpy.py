"""How numpy's arrays are stored."""

from __future__ import annotations

import os
import secrets
from typing import Any

import numpy as np

from ..rules.data.windows import windows
from .buffers import SMALLEST_BUFFER, Buffers


def reduce(array: Any, buffers: Buffers) -> Any:
    """numpy's own pickling copies arrays that are strided, mapped or hold dates."""
    if type(array) not in (np.ndarray, np.memmap) or array.nbytes < SMALLEST_BUFFER:
        return NotImplemented
    if array.dtype.hasobject:
        return NotImplemented
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    rows = np.asarray(array.T if order == "F" else array)
    pieces = (
        np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
        for piece in windows(rows, array.itemsize)
    )
    buffer = buffers.placeholder(pieces)
    return np.ndarray, (array.shape, array.dtype, buffer, 0, None, order)


def can_be_mapped(array: Any) -> bool:
    if type(array) not in (np.ndarray, np.memmap):
        return False
    return bool(array.nbytes and not array.dtype.hasobject and not array.dtype.metadata)


def write(array: Any, folder: str) -> str:
    path = os.path.join(folder, f"{secrets.token_hex(8)}.npy")
    np.save(path, array)
    return path
