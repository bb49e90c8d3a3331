"""Events on their way from a worker process to the call that it works for."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

from .context import Listener, live
from .events import MADE, PATH_KINDS, REMOTE_KINDS, WRITES, Event, Site

if sys.platform == "win32":
    import msvcrt

    _PAST_THE_END = 1 << 40  # nobody can read or write a byte that is locked

    @contextlib.contextmanager
    def _appending(descriptor: int) -> Iterator[None]:
        """Here an append is a seek and then a write, so one worker could overwrite another."""
        os.lseek(descriptor, _PAST_THE_END, os.SEEK_SET)
        while True:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                break
            except PermissionError:
                time.sleep(0.001)
        try:
            yield
        finally:
            os.lseek(descriptor, _PAST_THE_END, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    _appending = contextlib.nullcontext


class Spool:
    """A temporary file to which workers append a line for each event, as it happens.

    So nothing is lost when a pool kills its workers.
    """

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="fingerprint-inputs-")
        self._file = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        self._rest = b""
        self.lock = threading.RLock()

    def drain(self) -> Iterator[tuple[Event, frozenset[Site]]]:
        """For the holder of the lock."""
        if not self._file.closed:
            *lines, self._rest = (self._rest + self._file.readall()).split(b"\n")
            for line in lines:
                (*fields, signature, settled), sites = json.loads(line)
                event = Event._make([*fields, signature and tuple(signature), settled])
                yield event, frozenset(map(tuple, sites))

    def close(self) -> None:
        self._file.close()
        with contextlib.suppress(OSError):
            os.remove(self.path)


class Relay(Listener):
    """Stands in a worker for a watch in another process."""

    wants_sites = True

    def __init__(self, path: str, locks: frozenset[str]) -> None:
        super().__init__()
        self._path, self.locks = path, locks
        self._sent: set[tuple[Event, frozenset[Site]]] = set()
        live.add(self)

    def spool(self) -> str:
        return self._path

    def take(self, event: Event, sites: frozenset[Site], remote: bool = False) -> None:
        if event.kind not in PATH_KINDS and event.kind not in REMOTE_KINDS:
            # A worker's variables and directory end with it.
            if event.how == MADE:
                self.made.add(event.place)
            if event.how in WRITES or event.place in self.made:
                return
        if (event, sites) in self._sent:
            return
        self._sent.add((event, sites))
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:  # the call has ended, and its worker lives on
            live.discard(self)
            return
        line = json.dumps([event, sorted(sites)]).encode() + b"\n"
        with open(descriptor, "wb", buffering=0) as file, _appending(descriptor):
            file.write(line)
