"""Ctrl-C and SIGTERM, while units are being computed."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Signals:
    """Counts interrupts, since a function may swallow one, and has last words before SIGTERM.

    The handlers stand only while something listens, and a program's own for SIGTERM is left alone.
    """

    def __init__(self) -> None:
        self.interrupts = 0
        self.raised: BaseException | None = None  # by the latest, while something listens
        self._last_words: list[Callable[[], None] | None] = []
        self._replaced: dict[int, Any] = {}
        self._busy = 0
        self._terminated = False
        self._process = os.getpid()

    @contextlib.contextmanager
    def listening(self, last_words: Callable[[], None] | None = None) -> Iterator[None]:
        self._last_words.append(last_words)
        if threading.current_thread() is threading.main_thread():
            if callable(signal.getsignal(signal.SIGINT)):
                self._replace(signal.SIGINT)
            # A worker must die at once, even in native code, or its pool would wait for ever.
            is_worker = multiprocessing.parent_process() is not None
            if last_words and not is_worker and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
                self._replace(signal.SIGTERM)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):  # forgotten by a fork
                self._last_words.remove(last_words)
            if not self._last_words and threading.current_thread() is threading.main_thread():
                self._restore()

    def _replace(self, number: int) -> None:
        if number not in self._replaced:
            self._replaced[number] = signal.signal(number, self._handle)

    def _restore(self) -> None:
        self.raised = None
        while self._replaced:
            number, handler = self._replaced.popitem()
            if signal.getsignal(number) == self._handle:
                signal.signal(number, handler)

    def _handle(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT:
            self.interrupts += 1
            try:
                self._replaced.get(number, signal.default_int_handler)(number, frame)
            except BaseException as error:
                self.raised = error
                raise
        elif os.getpid() != self._process:  # a fork so new that it still has its parent's words
            self.forget()
            self._end()
        elif self._busy:
            self._terminated = True
        else:
            self._end()

    def _end(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one does not wait
        self._terminated = False
        try:
            for words in filter(None, self._last_words[::-1]):
                words()
        finally:
            signal.raise_signal(signal.SIGTERM)

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Last words wait for this, which they would otherwise find half done."""
        is_main = threading.current_thread() is threading.main_thread()
        self._busy += is_main
        try:
            yield
        finally:
            self._busy -= is_main
            if is_main and self._terminated and not self._busy:
                self._end()

    def forget(self) -> None:
        self._last_words, self._busy, self._process = [], 0, os.getpid()
        self._restore()


signals = Signals()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=signals.forget)
