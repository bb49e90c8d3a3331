"""Recorders in the processes that the library starts for `num_proc`.

Each appends its messages to a file at once, and the step's process stores them. So a worker needs
no last words, and may be killed at any moment.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import struct
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import datasets
import multiprocess  # type: ignore[import-untyped, unused-ignore]

from .. import inputs
from ..report import Refusal
from ..rows.parts import Message, Report
from ..rows.recorder import Recorder
from ..rows.signals import signals
from ..rows.step import Step
from ..state.unit_draws import drawn_in_a_fork
from .calling import Caller, RowsWork
from .units import Cuts

_LENGTH = struct.Struct("<Q")
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 2.0  # that the library is given to end its processes after Ctrl-C
UNREPORTED = Refusal(
    f"some processes of num_proc did not report, since datasets {datasets.__version__} has "
    "shared out the rows in an unknown way",
    "upgrade dataset-fingerprint",
)
# By step, the key that this process's first shard found. A module's state outlives a shard.
_origins: dict[str, str] = {}


def are_started(num_proc: int | None, rows: int) -> bool:
    """From version 4.1, the library starts a process even for `num_proc=1`."""
    version = tuple(map(int, datasets.__version__.split(".")[:2]))
    return min(num_proc or 0, rows) >= (1 if version >= (4, 1) else 2)


class Shard:
    """Stands for both the cuts and the recorder. It starts at the first row in its process."""

    def __init__(self, job: Any, cuts: Cuts, folder: str) -> None:
        self._job, self._cuts, self._folder = job, cuts, folder
        self._recorder: Recorder | None = None
        self._failure: Exception | None = None

    def __reduce__(self) -> Any:
        return _arrived, (self._job, self._cuts, self._folder)

    def start(self) -> None:
        """Before any row is formatted, since that may read files too."""
        with inputs.unwatched():
            call = self._job.call()
            origin = _origins.setdefault(self._folder, call.key)
            recorder = Recorder(self._job, self._send, call, origin)
            with open(os.path.join(self._folder, "plan"), "rb") as file:
                recorder.plan = pickle.load(file)
            self._spool = tempfile.mkstemp(".spool", dir=self._folder)[0]
        self._recorder = recorder.__enter__()
        recorder.inside().__enter__()  # never left: the process soon ends
        self._rows_left: int | None = None

    def _send(self, message: Message) -> None:
        data = pickle.dumps(message, 5)
        with open(self._spool, "ab", closefd=False) as file:
            file.write(_LENGTH.pack(len(data)) + data)

    def work(self, caller: Caller, given: Any, places: Any, rank: int | None) -> RowsWork:
        if self._failure:
            raise self._failure
        if self._rows_left == 0 or not self._cuts.is_expected(places, rank):
            if self._recorder or self._rows_left == 0:
                self._send(Report(refusal=UNREPORTED))
            self._recorder, self._rows_left = None, -1
        elif self._rows_left is None:
            self._rows_left = len(self._cuts.shards[rank or 0])
        return self._cuts.work(caller, given, places, rank)

    def run(self, work: RowsWork) -> Any:
        if self._recorder is None:
            return work.settle(work.call())
        return self._counted(work, self._recorder.run(work))

    async def run_async(self, work: RowsWork) -> Any:
        if self._recorder is None:
            return work.settle(await work.call())
        return self._counted(work, await self._recorder.run_async(work))

    def _counted(self, work: RowsWork, result: Any) -> Any:
        if self._recorder and self._rows_left:
            self._rows_left -= work.rows
            if not self._rows_left:
                self._recorder.__exit__(None, None, None)
        return result


def _arrived(*parts: Any) -> Shard:
    shard = Shard(*parts)
    try:
        shard.start()
    except Exception as error:  # raised here, it would kill the process without a word
        shard._failure = error
    return shard


class _Receiver:
    def __init__(self, step: Step, folder: str) -> None:
        self._step, self._folder = step, folder
        self._read: dict[str, int] = {}
        self._lock = threading.RLock()
        self.is_over = threading.Event()
        self.error: Exception | None = None
        self._earlier = signals.raised
        self._hears = threading.current_thread() is threading.main_thread()
        self._others = set(multiprocess.active_children())

    def interrupt(self) -> BaseException | None:
        """What Ctrl-C has raised in this step."""
        return signals.raised if self._hears and signals.raised is not self._earlier else None

    def poll(self) -> None:
        while not self.is_over.wait(_POLL_SECONDS):
            self.drain()
            # The library sends SIGTERM and then waits, for ever if a process does not heed it.
            if self.interrupt() and not self.is_over.wait(_GRACE_SECONDS):
                self._kill_processes()

    def _kill_processes(self) -> None:
        for process in set(multiprocess.active_children()) - self._others:
            process.kill()

    def drain(self) -> None:
        with signals.undisturbed(), self._lock, inputs.unwatched():
            for name in os.listdir(self._folder):
                for message in self._messages(name) if name.endswith(".spool") else ():
                    try:
                        self._step.receive(message)
                    except Exception as error:  # such as a warning that the user has made one
                        self.error = self.error or error

    def _messages(self, name: str) -> Iterator[Message]:
        with open(os.path.join(self._folder, name), "rb") as file:
            file.seek(self._read.get(name, 0))
            while len(head := file.read(_LENGTH.size)) == _LENGTH.size:
                if len(data := file.read(size := _LENGTH.unpack(head)[0])) < size:
                    return
                self._read[name] = file.tell()
                yield pickle.loads(data)

    def salvage(self) -> None:
        """Left alone, the processes would go on with rows that nobody stores."""
        self._kill_processes()
        self.drain()
        self._step.publisher.publish()
        self.is_over.set()
        shutil.rmtree(self._folder, ignore_errors=True)


@contextlib.contextmanager
def receiving(step: Step, cuts: Cuts) -> Iterator[Shard]:
    """Run the library in here, with a stand-in on this shard. Workers watch for themselves."""
    with inputs.unwatched(), tempfile.TemporaryDirectory(prefix="fingerprint-") as folder:
        with open(os.path.join(folder, "plan"), "wb") as file:
            pickle.dump(step.plan, file, 5)
        receiver, before = _Receiver(step, folder), step.reports
        thread = threading.Thread(target=receiver.poll, daemon=True)
        thread.start()
        try:
            with signals.listening(receiver.salvage):
                yield Shard(step.job, cuts, folder)
        except Exception:
            # The library hides Ctrl-C behind an error of its own, which a program might retry on.
            if interrupt := receiver.interrupt():
                raise interrupt from None
            raise
        finally:
            receiver.is_over.set()
            thread.join()
            receiver.drain()
    for record in step.report.draws:
        drawn_in_a_fork(record)
    if receiver.error:
        raise receiver.error
    if step.reports - before != sum(map(bool, cuts.shards)):
        step.report.refusal = UNREPORTED
