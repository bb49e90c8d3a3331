"""Digests of long runs of bytes.

Bytes are hashed in blocks of a fixed size and the blocks' digests are hashed in turn, so the
result depends neither on how the bytes arrive nor on how many threads did the work.
"""

from __future__ import annotations

import concurrent.futures.thread
import os
from collections.abc import Sequence
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

BLOCK = 1 << 20
# How much a rule may copy at a time to put scattered values in order.
WINDOW = 4 * BLOCK
_BLOCKS_PER_THREAD = 16  # starting and ending one can take as long as hashing several
_RUNS_PER_THREAD = 8
_MOST_THREADS = 8


class Stream:
    def __init__(self) -> None:
        self._blocks = xxh3_128()
        self._partial = xxh3_128()
        self._filled = 0

    def write(self, buffer: Any) -> None:
        """Append a contiguous buffer, without copying it."""
        view = memoryview(buffer)
        if not view.nbytes:
            return
        view = view.cast("B")
        if self._filled:
            head, view = view[: BLOCK - self._filled], view[BLOCK - self._filled :]
            self._partial.update(head)
            self._filled += len(head)
            if self._filled < BLOCK:
                return
            self._blocks.update(self._partial.digest())
            self._partial.reset()
        count, self._filled = divmod(len(view), BLOCK)
        if count:
            blocks = [view[n * BLOCK : (n + 1) * BLOCK] for n in range(count)]
            self._blocks.update(_block_digests(blocks))
        self._partial.update(view[count * BLOCK :])

    def digest(self) -> bytes:
        whole = self._blocks.copy()
        whole.update(self._partial.digest())
        return whole.digest()


def digest_of(buffer: Any) -> bytes:
    if memoryview(buffer).nbytes < BLOCK:
        return xxh3_128_digest(xxh3_128_digest(buffer))
    stream = Stream()
    stream.write(buffer)
    return stream.digest()


def _block_digests(blocks: Sequence[memoryview]) -> bytes:
    """Hash blocks on several cores. The threads end here, so forking stays safe."""
    threads = min(len(blocks) // _BLOCKS_PER_THREAD, _MOST_THREADS)
    if threads > 1:
        threads = min(threads, _cores())
    if threads < 2:
        return _in_turn(blocks)
    # Several runs for each thread, so that one on a busy core does not hold up the others.
    size = len(blocks) // (threads * _RUNS_PER_THREAD)
    runs = [blocks[start : start + size] for start in range(0, len(blocks), size)]
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        try:
            digests = pool.map(_in_turn, runs)
        except RuntimeError:  # no thread can start once the main one has ended
            digests = map(_in_turn, runs)
        return b"".join(digests)


def _in_turn(blocks: Sequence[memoryview]) -> bytes:
    return b"".join(map(xxh3_128_digest, blocks))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
