"""One lock per key, which the system frees when its holder dies."""

from __future__ import annotations

import contextlib
import os
from typing import Any


class KeyLock:
    def __init__(self, path: str) -> None:
        self.path = path
        self._lock: Any = None

    def try_acquire(self) -> bool:
        """Raises OSError if the folder cannot be written."""
        from filelock import FileLock, Timeout  # slow to import, and a hit needs no lock

        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        # An instance for each holder: a shared one would admit every task in its thread.
        lock = FileLock(self.path, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self._lock = lock
        return True

    def release(self) -> None:
        if self._lock is None:
            return
        # The next holder makes a new file. All that this one guarded is finished by now.
        with contextlib.suppress(OSError):
            os.remove(self.path)
        self._lock.release()
        self._lock = None
