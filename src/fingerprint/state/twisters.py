"""The state of each global generator as bytes, quick to read and short to describe.

All three are Mersenne Twisters. A state is a short head, which moves with each draw, and then 624
words, which turn over once they are used up. So a number of turns and a head lead from one state to
any that draws can reach. The libraries take up to 40 µs to give a state, so it is looked at in
memory, once their own answer has confirmed the layout.
"""

from __future__ import annotations

import ctypes
import importlib
import struct
import sys
from typing import Any

from ..hashing.scalars import encode
from ..rules.generators import position
from ..tables import once

# Turns and a head, or else no turns and a whole state.
Advance = tuple[int, bytes]

MODULES = {"random": "random", "numpy": "numpy.random", "torch": "torch"}
_WORDS = 624
_MOST_TURNS = 64
_GLANCE = 64  # bytes. A draw moves the head, and a turn or a seed changes nearly every word


class Twister:
    library: str
    words = 4 * _WORDS  # in bytes
    is_known = True  # if its layout is not, it can only be seen to move

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.last = b""
        # Parts of its memory, and how `remember` left them: equal only if it has not moved.
        # They are compared twice for every row, which is quickest with bytearrays.
        self.views: list[Any] = [None]
        self.copies: list[Any] = []

    def read(self) -> bytes:
        raise NotImplementedError

    def write(self, state: bytes) -> None:
        raise NotImplementedError

    def turn(self) -> None:
        """Draw 624 words."""
        raise NotImplementedError

    def seed(self, seed: Any) -> None:
        self.generator.seed(seed)

    def remember(self, state: bytes) -> None:
        """For the state that was read last."""
        raise NotImplementedError

    @once
    def spare(self) -> Twister:
        """Another of its kind, to calculate with."""
        return type(self)(type(self.generator)())

    def seeded(self, seed: Any) -> bytes:
        self.spare.seed(seed)
        return self.spare.read()

    def advance_between(self, start: bytes, end: bytes) -> Advance:
        head, words = end[: -self.words], end[-self.words :]
        if start.endswith(words):
            return 0, head
        self.spare.write(start)
        for turns in range(1, _MOST_TURNS):
            self.spare.turn()
            if self.spare.read().endswith(words):
                return turns, head
        return 0, end

    def advanced(self, start: bytes, advance: Advance) -> bytes:
        turns, head = advance
        if turns:
            self.spare.write(start)
            for _ in range(turns):
                self.spare.turn()
            start = self.spare.read()
        return head + start[len(head) :]


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


class _Python(Twister):
    library = "random"
    _GAUSS = struct.Struct("=?d")

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._memory = _memory(id(generator) + object.__basicsize__, 4 + self.words)
        *words, index = generator.getstate()[1]
        self.is_known = self._memory == struct.pack(f"i{_WORDS}I", index, *words)
        self.views = [self._memory[:_GLANCE], vars(generator)]

    def read(self) -> bytes:
        if not self.is_known:
            return encode(position(self.library, self.generator))
        gauss = self.generator.gauss_next
        return self._GAUSS.pack(gauss is not None, gauss or 0.0) + self._memory

    def write(self, state: bytes) -> None:
        has_gauss, gauss = self._GAUSS.unpack_from(state)
        self._memory[:] = state[self._GAUSS.size :]
        self.generator.gauss_next = gauss if has_gauss else None

    def turn(self) -> None:
        self.generator.getrandbits(8 * self.words)

    def remember(self, state: bytes) -> None:
        has_gauss, gauss = self._GAUSS.unpack_from(state)
        start = bytearray(state[self._GAUSS.size :][:_GLANCE])
        self.copies[:] = start, {"gauss_next": gauss if has_gauss else None}
        self.last = state


class _Numpy(Twister):
    library = "numpy"
    _GAUSS = struct.Struct("id")

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._bits = None  # while its memory is looked at, this keeps it alive
        bits, offset = getattr(generator, "_bit_generator", None), self._offset_of_gauss()
        if bits is not None and type(bits).__name__ == "MT19937" and offset >= 0:
            self._gauss = _memory(id(generator) + offset, self._GAUSS.size)
            self._memory = _memory(bits.ctypes.state_address, self.words + 4)
            state = bits.state["state"]
            if self._memory == state["key"].astype("u4").tobytes() + struct.pack("i", state["pos"]):
                self._bits = bits
                # The last one is the pointer to its bit generator.
                self._pointer = bytearray(struct.pack("P", id(bits)))
                own = _memory(id(generator), type(generator).__basicsize__)
                place = own[bytes(own).find(self._pointer) :][: len(self._pointer)]
                self.views = [self._gauss, self._memory[-_GLANCE:], place]

    def _offset_of_gauss(self) -> int:
        """Where a `RandomState` keeps the second of two normal values."""
        probe = type(self.generator)(0)
        probe.standard_normal()
        wanted = self._GAUSS.pack(*probe.get_state()[3:])
        return ctypes.string_at(id(probe), type(probe).__basicsize__).find(wanted)

    @property
    def is_known(self) -> bool:  # type: ignore[override]
        return self.generator._bit_generator is self._bits  # `set_bit_generator` replaces it

    def read(self) -> bytes:
        if not self.is_known:
            return bytes(position(self.library, self.generator))
        return b"".join((self._gauss, self._memory[self.words :], self._memory[: self.words]))

    def write(self, state: bytes) -> None:
        self._gauss[:], self._memory[:] = self._parts(state)

    def _parts(self, state: bytes) -> tuple[bytes, bytes]:
        size = self._GAUSS.size
        return state[:size], state[size + 4 :] + state[size : size + 4]

    def turn(self) -> None:
        self.generator._bit_generator.random_raw(_WORDS)

    def remember(self, state: bytes) -> None:
        if self._bits is not None:
            gauss, memory = map(bytearray, self._parts(state))
            self.copies[:] = gauss, memory[-_GLANCE:], self._pointer
        self.last = state


class _Torch(Twister):
    library = "torch"
    words = 8 * _WORDS
    _SIZE, _TAIL = 5056, 40  # the normal values that it has kept come after the words

    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._torch = sys.modules["torch"]
        self.is_known = generator.get_state().numel() == self._SIZE
        if self.is_known and (memory := self._find_in_memory()):
            self.views = [memory[:_GLANCE], memory[-_GLANCE:]]

    def _find_in_memory(self) -> memoryview | None:
        """Only to see that it stands still: its seed, place, words and normal values."""
        probe = type(self.generator)().manual_seed(1)
        first_words = struct.pack("2I", 1, 1812433254)
        start = ctypes.string_at(probe._cdata, 256).find(first_words) - 20
        size = 20 + 4 * _WORDS + 28
        if start < 0:
            return None
        memory = _memory(probe._cdata + start, size)
        for dtype in 2 * [self._torch.float32] + 2 * [self._torch.float64]:
            before = bytes(memory)
            self._torch.randn(1, generator=probe, dtype=dtype, device="cpu")
            if memory == before:
                return None
        return _memory(self.generator._cdata + start, size)

    def read(self) -> bytes:
        # Copied first, so that another thread's draw in between is not lost.
        self._as_read = [bytearray(view) for view in self.views if view]
        state: bytes = position(self.library, self.generator)
        return state[-self._TAIL :] + state[: -self._TAIL]

    def write(self, state: bytes) -> None:
        own = bytearray(state[self._TAIL :] + state[: self._TAIL])
        self.generator.set_state(self._torch.frombuffer(own, dtype=self._torch.uint8))

    def turn(self) -> None:
        words = self._torch.empty(_WORDS, dtype=self._torch.int32, device="cpu")
        words.random_(generator=self.generator)

    def seed(self, seed: Any) -> None:
        self.generator.manual_seed(seed)

    def remember(self, state: bytes) -> None:
        self.copies[:], self.last = self._as_read, state

    def seed_loader(self) -> None:
        """Draw as a `DataLoader` does for its workers."""
        self._torch.empty((), dtype=self._torch.int64).random_(generator=self.generator)


def twister_of(library: str, generator: Any) -> Twister:
    twister = {"random": _Python, "numpy": _Numpy, "torch": _Torch}[library](generator)
    twister.remember(twister.read())
    return twister


def load(library: str) -> bool:
    try:
        importlib.import_module(MODULES[library])
    except ImportError:
        return False
    return True
