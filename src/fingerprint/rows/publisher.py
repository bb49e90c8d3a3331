"""Gathers finished units, and stores them as a segment every few seconds."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from .. import inputs
from .archive import Archive
from .parts import Finished, Part
from .segments import Content, Segment
from .signals import signals

SECONDS = 5.0  # of work, which is what a killed process loses
_LARGEST, _MOST_UNITS = 32 << 20, 1 << 15  # in a draft, which is kept in memory


class _Draft:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.units: list[int] = []
        self.digests = bytearray()
        self.outputs: list[bytes] = []
        self.views: set[str] = set()
        self.rows = self.size = 0


class Publisher:
    """A timer publishes too, so units are safe while the function or a consumer is slow."""

    def __init__(self, archive: Archive, published: Callable[[Segment, list[int]], None]) -> None:
        self._archive, self._published = archive, published
        self._draft = _Draft()
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._process = os.getpid()
        self.rows = 0  # that it has stored
        self.trouble: OSError | None = None

    def add(self, finished: Finished, digests: bytes, views: set[str], rows: int) -> None:
        with signals.undisturbed(), self._lock:
            draft = self._draft
            known, shared = draft.parts[-1].shared if draft.parts else [], finished.part.shared
            if known and shared[: len(known)] == known:  # so that a pickle holds them once
                shared[: len(known)] = known
            if not draft.parts or not draft.parts[-1].absorb(finished.part):
                draft.parts.append(finished.part)
            draft.units += finished.units
            draft.digests += digests
            draft.outputs += finished.outputs
            draft.views |= views
            draft.rows += rows
            draft.size += sum(map(len, finished.outputs)) + len(finished.part.writes)
            if draft.size > _LARGEST or len(draft.units) > _MOST_UNITS or not SECONDS:
                self.publish()
            elif self._timer is None:
                self._timer = threading.Timer(SECONDS, self.publish)
                self._timer.daemon = True
                with inputs.unwatched():
                    self._timer.start()

    def publish(self) -> None:
        if os.getpid() != self._process:  # a forked copy
            return
        with signals.undisturbed(), self._lock, inputs.unwatched():
            if self._timer:
                self._timer.cancel()
            draft, self._timer = self._draft, None
            if not draft.units:
                return
            content = Content(
                draft.parts, bytes(draft.digests), draft.outputs, draft.views, draft.rows
            )
            try:
                segment = self._archive.publish(content)
                self.rows += draft.rows
            except OSError as error:
                segment, self.trouble = self._archive.in_memory(content), error
            self._draft = _Draft()  # only now, so that Ctrl-C in between loses nothing
            self._published(segment, draft.units)
