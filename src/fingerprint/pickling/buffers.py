"""The large buffers of a pickle, which are written beside it without a copy."""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from typing import Any

from ..tables import ById

SMALLEST_BUFFER = 1 << 16


class Buffers:
    def __init__(self) -> None:
        self.taken: list[pickle.PickleBuffer] = []
        self._pieces: ById[Iterable[Any]] = ById()  # by placeholder

    def in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if self._pieces.get(buffer) is None and buffer.raw().nbytes < SMALLEST_BUFFER:
            return True
        self.taken.append(buffer)
        return False

    def placeholder(self, pieces: Iterable[Any]) -> pickle.PickleBuffer:
        """A buffer whose bytes are produced a piece at a time, as they are written."""
        buffer = pickle.PickleBuffer(bytearray())
        self._pieces.set(buffer, pieces)
        return buffer

    def pieces_of(self, buffer: pickle.PickleBuffer) -> Iterable[Any]:
        pieces = self._pieces.get(buffer)
        return [buffer.raw()] if pieces is None else pieces
