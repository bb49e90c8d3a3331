"""Last words for a pool's worker, which the library may end at any moment with SIGTERM."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from multiprocess.util import Finalize  # type: ignore[import-untyped, unused-ignore]

from .. import inputs

_REPEAT_SECONDS = 0.5


class Ending:
    """Runs `last_words` before this process ends. Only its main thread may make one."""

    def __init__(self) -> None:
        self.last_words: list[Callable[[], None]] = []
        self._busy = self._terminated = False
        Finalize(None, self._speak, exitpriority=0)
        signal.signal(signal.SIGTERM, self._on_terminate)
        if os.name == "posix":  # elsewhere a process is ended without a signal
            self._heard, self._told = socket.socketpair()
            self._told.setblocking(False)
            signal.set_wakeup_fd(self._told.fileno())
            os.register_at_fork(after_in_child=_forget)
            with inputs.unwatched():
                threading.Thread(target=self._insist, daemon=True).start()

    def _insist(self) -> None:
        """A handler does not run for a signal that comes just as the process starts to wait."""
        while signal.SIGTERM not in self._heard.recv(64):
            pass
        while main := threading.main_thread().ident:
            time.sleep(_REPEAT_SECONDS)
            signal.pthread_kill(main, signal.SIGTERM)

    def _on_terminate(self, *_: Any) -> None:
        self._terminated = True
        if not self._busy:
            self._speak()

    def _speak(self) -> None:
        self._busy = True  # for good
        try:
            for words in list(self.last_words):
                words()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if self._terminated:
                signal.raise_signal(signal.SIGTERM)

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """A request to end the process waits for this."""
        was_busy, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = was_busy
            if self._terminated and not was_busy:
                self._speak()


_own: list[Ending] = []


def ending() -> Ending:
    if not _own:
        _own.append(Ending())
    return _own[0]


def _forget() -> None:
    """The signals of a worker's own child are not for the worker."""
    if _own:
        _own.clear()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
