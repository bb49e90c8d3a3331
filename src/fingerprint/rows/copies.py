"""Tells equal units apart, so that the second copy of a prompt gets the second answer.

A digest's first eight bytes, as a little-endian number, are raised by one for each earlier copy.
"""

from __future__ import annotations

import array
import bisect
import collections
from typing import Any

import numpy as np


def numbers(digests: Any) -> Any:
    """For each digest, how many equal ones come before it."""
    order = np.argsort(digests["high"], kind="stable")
    ordered = digests["high"][order]
    places = np.arange(len(order))
    firsts = places.copy()
    firsts[1:][ordered[1:] == ordered[:-1]] = 0
    found = np.empty_like(order)
    found[order] = places - np.maximum.accumulate(firsts)
    return found


def numbered(digests: Any) -> Any:
    """For all the units at once. It changes the array."""
    digests["high"] += numbers(digests).astype(np.uint64)
    return digests


class Copies:
    """For units that come one after another. It keeps eight bytes for each."""

    def __init__(self) -> None:
        self._seen: dict[int, array.array[int]] = collections.defaultdict(lambda: array.array("Q"))

    def numbered(self, digest: bytes) -> bytes:
        high = int.from_bytes(digest[:8], "little")
        bucket = self._seen[high >> 52]
        end = bisect.bisect_right(bucket, high)
        earlier = end - bisect.bisect_left(bucket, high, 0, end)
        bucket.insert(end, high)
        return ((high + earlier) % (1 << 64)).to_bytes(8, "little") + digest[8:]
