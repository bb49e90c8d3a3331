"""How torch's tensors are stored."""

from __future__ import annotations

import operator
from typing import Any

import torch

from .buffers import SMALLEST_BUFFER


def reduce(tensor: Any) -> Any:
    """torch's own pickling is slow, and copies all the storage that a slice is cut from."""
    if type(tensor) is not torch.Tensor or vars(tensor) or tensor.layout is not torch.strided:
        return NotImplemented
    if tensor.requires_grad or not tensor.is_cpu:
        if tensor.is_nested or tensor.untyped_storage().nbytes() <= tensor.nbytes:
            return NotImplemented
        return tensor.detach().clone().requires_grad_(tensor.requires_grad).__reduce_ex__(5)
    try:
        if tensor.dtype == torch.bfloat16:  # numpy has no such type
            return operator.methodcaller("view", tensor.dtype), (tensor.view(torch.int16),)
        array = tensor.numpy()
    except (TypeError, RuntimeError):  # quantized, or of another type that numpy lacks
        return NotImplemented
    return (torch.from_numpy if array.nbytes >= SMALLEST_BUFFER else small), (array,)


def small(array: Any) -> Any:
    """A tensor that owns its memory. Stored pickles name this function, so it cannot move."""
    return torch.from_numpy(array).clone()
