"""How torch's tensors are stored."""

from __future__ import annotations

import operator
from typing import Any

import torch

from .buffers import SMALLEST_BUFFER


def reduce(tensor: Any) -> Any:
    """torch's own pickling copies a tensor's whole storage."""
    if type(tensor) is not torch.Tensor or tensor.requires_grad or vars(tensor):
        return NotImplemented
    try:
        if tensor.dtype == torch.bfloat16 and tensor.is_cpu:  # numpy has no such type
            return operator.methodcaller("view", tensor.dtype), (tensor.view(torch.int16),)
        array = tensor.numpy()
    except (TypeError, RuntimeError):  # sparse, quantized or on another device
        return NotImplemented
    return (torch.from_numpy, (array,)) if array.nbytes >= SMALLEST_BUFFER else NotImplemented
