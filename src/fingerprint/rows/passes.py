"""One pass over units that come a window at a time, with other code running in between.

That code is the consumer of a stream, or the producer of its items. Nothing that it reads, writes
or draws belongs to the units, and what it changes in their key takes effect at the next window.
"""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing.util
import os
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

from .. import inputs
from .chain import Level
from .executors import Dispatch
from .jobs import Job, Window
from .parts import Remark
from .recorder import Recorder
from .step import Progress, Step

# A chain needs a check around each window. It is given up once those cost more than this.
_CHECKING_SECONDS, _CHECKING_SHARE = 2.0, 0.5
_open: weakref.WeakSet[Pass] = weakref.WeakSet()


class Pass:
    """Call `close`, or use it as a context manager. Unless `is_lazy`, it has just one window."""

    _is_finalizing = staticmethod(sys.is_finalizing)  # by then, this module's names may be gone

    def __init__(self, job: Job, executor: Any = None, is_lazy: bool = True) -> None:
        self._job, self._executor, self._is_lazy = job, executor, is_lazy
        self._stack = contextlib.ExitStack()
        self._recorder: Recorder | None = None
        self._is_verified = True  # the state was checked as the last window ended
        self._process = os.getpid()

    def __enter__(self) -> Pass:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._is_finalizing():  # its units were stored at exit
            return
        _open.discard(self)
        if os.getpid() == self._process:
            self._check_finally()
            self._recorder = None
            self._stack.__exit__(*exception)

    def close(self) -> None:
        self.__exit__(None, None, None)

    def _start(self) -> None:
        step = self.step = Step(self._job, self._is_lazy)
        for other in list(_open):  # one that was left early may have the very rows
            if other.step.archive.key == step.archive.key:
                other.salvage()
        self._stack.callback(step.log)
        self._stack.enter_context(step)
        self._dispatch = None
        if self._executor is not None:
            self._dispatch = self._stack.enter_context(Dispatch(step, self._executor))
        _open.add(self)
        _salvage_at_exit()

    @contextlib.contextmanager
    def window(self, window: Window, progress: Progress = int) -> Iterator[Recorder]:
        """Run the window's units in here. `progress` hears of those that an executor computes."""
        is_checked = self._resume() if self._recorder else True
        if self._recorder is None:
            self._start()
        self.step.look_up(window)
        if self._dispatch:
            self._dispatch.run(progress)
        if self._recorder is None:
            recorder = self.step.recorder(is_fresh=self._dispatch is None)
            self._recorder = self._stack.enter_context(recorder)
            recorder.checks.is_brisk = self._is_lazy
            if self._is_lazy:
                recorder.chain.glance.renew()
        with self._recorder.inside():
            yield self._recorder
            self._pause(self._recorder, is_checked)

    def _resume(self) -> bool:
        """Follow what has happened since the last window. Returns whether the key was checked."""
        recorder = self._recorder
        assert recorder
        chain, checks = recorder.chain, recorder.checks
        if not chain.glance.sees_a_change():
            is_due = chain.level is Level.IN_ORDER or time.monotonic() >= checks.due
            if not chain.is_followed or not is_due:
                recorder.pending.is_mixed = True
                return False
            if checks.is_unchanged(self.step.tally.total):
                return True
            if not self._is_verified:
                checks.give_up()
                return False
        self._drop_unchecked(recorder)
        self.close()
        return True

    def _pause(self, recorder: Recorder, was_checked: bool) -> None:
        chain = recorder.chain
        self._is_verified = was_checked
        if recorder.pending.begun and chain.is_followed:
            if was_checked or chain.glance.sees_a_change():
                recorder.check()
                self._is_verified = True
        if chain.level is Level.IN_ORDER and self._is_lazy:
            if not recorder.checks.can_afford(_CHECKING_SECONDS, _CHECKING_SHARE):
                chain.stop_reusing("it changes state that takes longer to check than its items do")
        if self._is_lazy and (self._is_verified or not chain.is_followed):
            chain.glance.renew()  # what the function has changed is no news at the next window

    def _check_finally(self) -> None:
        """A change that shows only now may be anyone's, and stored units may have hidden it."""
        recorder = self._recorder
        if not (recorder and self._is_lazy and recorder.chain.is_followed):
            return
        if self._is_verified and not recorder.pending.begun:
            return
        if recorder.checks.is_unchanged(self.step.tally.total):
            return
        if not recorder.chain.glance.sees_a_change():
            recorder.checks.give_up()
        self._drop_unchecked(recorder)

    def _drop_unchecked(self, recorder: Recorder) -> None:
        job, pending = self._job, recorder.pending
        if pending.begun and not pending.is_closed:
            cause = "its state changed before they could be checked"
            text = f"not storing the last few {job.noun}s of {job.name}: {cause}"
            self.step.say(Remark(text, is_warning=False))
        pending.clear()

    def salvage(self) -> None:
        if os.getpid() == self._process:
            with inputs.unwatched():
                self.step.salvage()


def _salvage_all() -> None:
    for each in list(_open):
        each.salvage()


_registered: set[int] = set()


def _salvage_at_exit() -> None:
    """For a loop that is left early. A process of `multiprocessing` skips `atexit`."""
    if os.getpid() not in _registered:
        _registered.add(os.getpid())
        atexit.register(_salvage_all)
        multiprocessing.util.Finalize(None, _salvage_all, exitpriority=0)
