"""Sends a window's missing units to an executor, and hands what comes back to the step."""

from __future__ import annotations

import concurrent.futures as futures
import secrets
from typing import Any

import numpy as np

from .. import inputs
from ..state import unit_draws as draws
from . import dask, tasks, torch
from .jobs import rows_key
from .parts import Finished, Remark, Report, Unstored
from .plan import DONE
from .signals import signals
from .step import Progress, Step

_TASK_SECONDS = 1.0
_GRACE_SECONDS = 2.0  # that running tasks are given after Ctrl-C or SIGTERM
_UNKNOWN_WORKERS = 32
_HAS_STATE = "it has state, so its rows must be run in order"


class Dispatch:
    """One step's use of an executor, as a context manager.

    The units that it leaves missing are computed in the step's own process, in order.
    """

    def __init__(self, step: Step, executor: Any) -> None:
        self._step, self._executor = step, executor
        self._comparison = inputs.Comparison(step.call.waivers)
        self._order: tasks.Order | None = None
        self._job_bytes: Any = None
        self._running: dict[futures.Future[tasks.Answer], int] = {}  # with each one's first unit
        self._task_size = 1
        self._answers = self._kept = self._drew = 0
        self._is_stopped = False
        self._is_disturbed = False  # threads have changed the state out of order
        self._errors: dict[int, BaseException] = {}  # by the first unit of the task

    def __enter__(self) -> Dispatch:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._job_bytes = None  # so that a cluster can drop its copy

    def run(self, progress: Progress) -> None:
        """For the window that the step has just looked up."""
        step = self._step
        is_missing = ~step.plan.covered() & (step.window.sizes > 0)
        if self._is_stopped or not is_missing.any():
            return
        links = any(found.is_link for each in step.plan.stretches.values() for found in each)
        may_write = step.call.writes_state or step.call.keeps_chance
        if links or (may_write and not step.job.options.stateless):
            return self._stop(_HAS_STATE)
        positions = draws.positions()
        kept, step.keeps_window = step.keeps_window, True
        added = step.call.state.additions.contribution(may_overlap=True)  # by our own threads
        try:
            with inputs.unwatched(), added:  # the workers watch for themselves
                if self._order or self._connect():
                    self._feed(np.flatnonzero(is_missing) + step.window.units.start, progress)
        finally:
            step.publisher.publish()
            step.keeps_window = kept
        if self._errors:
            raise self._errors[min(self._errors)]  # the one that a loop would have met
        # The units' draws and additions are repeated in order, or made by computing a unit again.
        draws.rewind(positions)
        if DONE not in step.plan.progress:
            added.take_back()
        if self._is_disturbed and step.job.call().key != step.call.key:
            raise RuntimeError(
                f"{step.job.name} changed its state while threads ran its rows out of order; "
                "run it without executor="
            )

    def _connect(self) -> bool:
        job, executor = self._step.job, self._executor
        self._workers = getattr(executor, "_max_workers", _UNKNOWN_WORKERS)
        # Dask cancels a task that is running too, and what it has computed would be lost.
        self._may_cancel = not dask.is_client(executor)
        if not isinstance(executor, futures.ThreadPoolExecutor):
            try:
                self._job_bytes = tasks.packed(job, self._step.call)
            except ImportError:
                raise
            except Exception as error:
                self._stop(f"it cannot be pickled ({error})")
                return False
        if dask.is_client(executor):
            self._executor, threads, self._job_bytes = dask.connect(executor, self._job_bytes)
            self._workers = threads or self._workers  # a cluster may still be starting
        elif hasattr(executor, "_share"):  # as `fingerprint.ray.Executor` has
            self._job_bytes = executor._share(self._job_bytes)
        token = secrets.token_hex(16)
        self._order = tasks.Order(token, rows_key(self._step.call), torch.gradient_mode())
        return True

    def _feed(self, missing: Any, progress: Progress) -> None:
        """After an error, the tasks that are running are waited for, and their units kept."""
        assert self._order
        running, offered = self._running, tasks.offered(self._step.job, self._order.token)
        with offered as self._offer, signals.listening(self._salvage):
            try:
                while len(missing := self._submit_some(missing)) or running:
                    for future in futures.wait(running, 1, futures.FIRST_COMPLETED).done:
                        progress(self._collect(future))
            finally:
                self._salvage()

    def _submit_some(self, missing: Any) -> Any:
        """Returns the units that are still to be sent."""
        if self._is_stopped:
            self._cancel_waiting()
            return missing[:0]
        # The first unit goes alone, since it may show that the function has state.
        room = 2 * self._workers if self._answers else 1
        while len(self._running) < room and len(missing):
            size = min(self._task_size, len(missing) // self._workers + 1)
            payload, count = self._step.window.task(missing, size)
            first, missing = int(missing[0]), missing[count:]
            self._running[self._submit(first, payload)] = first
        return missing

    def _cancel_waiting(self) -> None:
        for future in list(self._running):
            if self._may_cancel and future.cancel():
                del self._running[future]

    def _salvage(self) -> None:
        """Store what has been computed, without waiting long for the tasks that are running."""
        if not self._running:
            return
        self._offer.is_withdrawn = True
        try:
            self._cancel_waiting()
            futures.wait(self._running, _GRACE_SECONDS)
        finally:
            with inputs.unwatched():
                for future in list(self._running):
                    self._collect(future)
                self._step.publisher.publish()

    def _collect(self, future: futures.Future[tasks.Answer]) -> int:
        with signals.undisturbed():
            is_done, first = future.done(), self._running.pop(future)
            so_far = self._offer.messages.pop(first, [])
            if is_done:
                return self._receive(future, first)
            future.cancel()
            for message in list(so_far):
                # Other threads may have had a part in a link's writes.
                if type(message) is Finished and not message.part.start:
                    self._step.receive(message)
            return 0

    def _submit(self, first: int, payload: Any) -> futures.Future[tasks.Answer]:
        future = self._executor.submit(tasks.run, self._order, self._job_bytes, first, payload)
        if not isinstance(future, futures.Future):
            raise TypeError(
                "executor= takes an executor whose submit() returns a concurrent.futures.Future, "
                f"not a {type(future).__name__}"
            )
        return future

    def _receive(self, future: futures.Future[tasks.Answer], first: int) -> int:
        """Take in a task's answer, and return how many rows it has finished."""
        try:
            answer = future.result()
        except BaseException as error:  # a worker's own Ctrl-C must not lose the other answers
            self._errors[first], self._is_stopped = error, True
            return 0
        self._answers += 1
        if not self._is_believed(answer, first):
            return 0
        if answer.error:
            self._errors[first], self._is_stopped = answer.error, True
        units = self._hand_over(answer)
        if self._drew > self._kept and not self._is_stopped:
            self._stop("it draws from a global random generator")
        seconds = max(_TASK_SECONDS, 10 * answer.overhead)
        fitting = int(len(units) * seconds / max(answer.seconds, 1e-6))
        self._task_size = max(1, min(fitting, 4 * max(len(units), self._task_size)))
        window = self._step.window
        return int(window.sizes[np.array(units, int) - window.units.start].sum())

    def _is_believed(self, answer: tasks.Answer, first: int) -> bool:
        if answer.trouble and answer.here:  # its key has moved
            self._is_stopped = self._is_disturbed = True
        elif answer.trouble:
            self._stop(answer.trouble)
        if answer.trouble:
            return False
        report = answer.messages[-1]
        assert type(report) is Report
        if difference := self._comparison.difference(report.records, answer.here):
            self._stop(f"{difference} is not the same for a worker as it is here")
            return False
        if report.has_state and answer.here and self._answers > 1:
            self._is_stopped = self._is_disturbed = True
            return False
        if report.has_state:
            self._stop(_HAS_STATE)
        if report.has_state and answer.here:
            # The step goes on from the state that its first missing unit has left.
            plan, size = self._step.plan, len(_units_of(answer))
            done = first + size - plan.first
            plan.progress[:done] = bytes([DONE]) * done
        return True

    def _hand_over(self, answer: tasks.Answer) -> list[int]:
        units = _units_of(answer)
        for message in answer.messages:
            self._step.receive(message)
        drew = sum(type(m) is Unstored and m.effects is None for m in answer.messages)
        self._kept, self._drew = self._kept + len(units) - drew, self._drew + drew
        report = answer.messages[-1]
        if type(report) is Report and report.has_lost_outputs:
            self._stop("its results cannot be sent back")
        return units

    def _stop(self, cause: str) -> None:
        self._is_stopped = True
        name = self._step.job.name
        self._step.say(Remark(f"running {name} here and not on the executor: {cause}"))


def _units_of(answer: tasks.Answer) -> list[int]:
    finished = (unit for m in answer.messages if type(m) is Finished for unit in m.units)
    return [*finished, *(m.unit for m in answer.messages if type(m) is Unstored)]
