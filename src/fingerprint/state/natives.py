"""Native objects whose change a hit can make again: a counter, and a small array."""

from __future__ import annotations

import collections
import itertools
import sys
from collections.abc import Iterable
from typing import Any

from ..rules.generators import next_and_step

_LARGEST_ARRAY = 1 << 16  # bytes. Each entry that changes it holds all of it


def state(obj: Any) -> Any:
    """What is needed of an object as it was before, or None if it is of another kind."""
    if type(obj) is itertools.count:
        return next_and_step(obj)
    if _is_small_array(obj):
        return obj.shape, obj.dtype, obj.flags.writeable
    return None


def write(old: Any, obj: Any, others: Iterable[Any]) -> tuple[str, Any] | None:
    """For an object that has changed. `others` are the objects of the key."""
    new = state(obj)
    if type(obj) is itertools.count:
        return "skip", (new[0] - old[0]) // old[1]
    return ("overwrite", obj.copy()) if new == old and not is_overlapped(obj, others) else None


def apply(obj: Any, action: str, value: Any) -> None:
    if action == "skip":
        collections.deque(itertools.islice(obj, value), maxlen=0)
    else:
        obj[...] = value


def is_overlapped(obj: Any, others: Iterable[Any]) -> bool:
    """Whether it is such an array, and shares memory with another, which no key shows."""
    if not _is_small_array(obj):
        return False
    np = sys.modules["numpy"]
    arrays = (other for other in others if issubclass(type(other), np.ndarray))
    return any(other is not obj and np.may_share_memory(obj, other) for other in arrays)


def _is_small_array(obj: Any) -> bool:
    if type(obj) is not getattr(sys.modules.get("numpy"), "ndarray", None):
        return False
    return obj.nbytes <= _LARGEST_ARRAY and obj.base is None and obj.dtype.kind in "biufc"
