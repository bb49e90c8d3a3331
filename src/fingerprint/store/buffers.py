"""The large buffers of a pickle, which are written beside it without a copy."""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from typing import Any

SMALLEST_BUFFER = 1 << 16


class Buffers:
    def __init__(self) -> None:
        self.taken: list[pickle.PickleBuffer] = []
        self.pieces: dict[int, tuple[Any, Iterable[Any]]] = {}

    def in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if id(buffer) not in self.pieces and buffer.raw().nbytes < SMALLEST_BUFFER:
            return True
        self.taken.append(buffer)
        return False

    def placeholder(self, pieces: Iterable[Any]) -> pickle.PickleBuffer:
        """A buffer whose bytes are produced a piece at a time, as they are written."""
        buffer = pickle.PickleBuffer(bytearray())
        self.pieces[id(buffer)] = buffer, pieces
        return buffer
