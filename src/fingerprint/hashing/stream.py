"""Digests of long runs of bytes.

Bytes are hashed in blocks of a fixed size and the blocks' digests are hashed in turn, so the
result depends neither on how the bytes arrive nor on how many threads did the work.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xxhash import xxh3_128, xxh3_128_digest

BLOCK = 1 << 20
# How much a rule may copy at a time to put scattered values in order.
WINDOW = 4 * BLOCK
_BLOCKS_PER_THREAD = 3
_MOST_THREADS = 8

T = TypeVar("T")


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
            self._blocks.update(b"".join(in_threads(xxh3_128_digest, blocks)))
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


def in_threads(work: Callable[[T], bytes], blocks: Sequence[T]) -> list[bytes]:
    """Map over blocks on several cores. The threads end here, so forking stays safe."""
    count = min(len(blocks) // _BLOCKS_PER_THREAD, _MOST_THREADS)
    if count < 2 or (count := min(count, _cores())) < 2:
        return list(map(work, blocks))
    digests = [b""] * len(blocks)
    todo = list(reversed(range(len(blocks))))

    def drain() -> None:
        while True:
            try:
                n = todo.pop()
            except IndexError:
                return
            digests[n] = work(blocks[n])

    helpers = [threading.Thread(target=drain, daemon=True) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    try:
        drain()
    finally:
        todo.clear()
        for helper in helpers:
            helper.join()
    # A block whose thread failed is done again here, where the error reaches the caller.
    return [digest or work(block) for digest, block in zip(digests, blocks, strict=True)]


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
