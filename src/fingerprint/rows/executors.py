"""Sends a window's missing units to an executor, and hands what comes back to the step."""

from __future__ import annotations

import concurrent.futures as futures
import contextlib
from typing import Any

import numpy as np

from .. import inputs
from ..state import unit_draws as draws
from . import dask, tasks, torch
from .jobs import rows_key
from .parts import Finished, Remark, Report, Unstored
from .plan import ADDED, DONE
from .step import Progress, Step

_TASK_SECONDS = 1.0
_UNKNOWN_WORKERS = 32
_HAS_STATE = "it has state, so its rows must be run in order"
Running = dict[futures.Future[tasks.Answer], int]  # with each task's first unit


class Dispatch:
    """One step's use of an executor, as a context manager.

    The units that it leaves missing are computed in the step's own process, in order.
    """

    def __init__(self, step: Step, executor: Any) -> None:
        self._step, self._executor = step, executor
        self._comparison = inputs.Comparison(step.call.waivers)
        self._stack = contextlib.ExitStack()
        self._order: tasks.Order | None = None
        self._task_size = 1
        self._answers = self._kept = self._drew = 0
        self._is_stopped = False
        self._is_disturbed = False  # threads have changed the state out of order
        self._errors: dict[int, BaseException] = {}  # by the first unit of the task

    def __enter__(self) -> Dispatch:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.close()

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
        try:
            with inputs.unwatched():  # the workers watch for themselves
                if self._order or self._connect():
                    self._feed(np.flatnonzero(is_missing) + step.window.units.start, progress)
        finally:
            step.publisher.publish()
            step.keeps_window = kept
        if self._errors:
            raise self._errors[min(self._errors)]  # the one that a loop would have met
        draws.rewind(positions)  # the units' draws are repeated in order
        if self._is_disturbed and step.job.call().key != step.call.key:
            raise RuntimeError(
                f"{step.job.name} changed its state while threads ran its rows out of order; "
                "run it without executor="
            )

    def _connect(self) -> bool:
        job, executor = self._step.job, self._executor
        self._workers = getattr(executor, "_max_workers", _UNKNOWN_WORKERS)
        self._job_bytes: Any = None
        if not isinstance(executor, futures.ThreadPoolExecutor):
            try:
                self._job_bytes = tasks.pickled(job)
            except ImportError:
                raise
            except Exception as error:
                self._stop(f"it cannot be pickled ({error})")
                return False
        if dask.is_client(executor):
            self._executor, threads, self._job_bytes = dask.connect(executor, self._job_bytes)
            self._workers = threads or self._workers  # a cluster may still be starting
        token = self._stack.enter_context(tasks.offered(job))
        self._order = tasks.Order(token, rows_key(self._step.call), torch.gradient_mode())
        return True

    def _feed(self, missing: Any, progress: Progress) -> None:
        """After an error, the tasks that are running are waited for, and their units kept."""
        running: Running = {}
        try:
            while True:
                # The first unit goes alone, since it may show that the function has state.
                room = 2 * self._workers if self._answers else 1
                while len(running) < room and len(missing) and not self._is_stopped:
                    size = min(self._task_size, len(missing) // self._workers + 1)
                    payload, count = self._step.window.task(missing, size)
                    running[self._submit(payload)] = int(missing[0])
                    missing = missing[count:]
                if self._is_stopped:
                    running = {future: at for future, at in running.items() if not future.cancel()}
                if not running:
                    break
                for future in futures.wait(running, 1, futures.FIRST_COMPLETED).done:
                    progress(self._receive(future, running.pop(future)))
        finally:
            for future, first in running.items():
                if not future.cancel() and future.done():
                    self._receive(future, first)

    def _submit(self, payload: Any) -> futures.Future[tasks.Answer]:
        future = self._executor.submit(tasks.run, self._order, self._job_bytes, payload)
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
        except (Exception, futures.CancelledError) as error:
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
        plan, units = self._step.plan, _units_of(answer)
        for message in answer.messages:
            self._step.receive(message)
        drew = sum(type(m) is Unstored and m.effects is None for m in answer.messages)
        self._kept, self._drew = self._kept + len(units) - drew, self._drew + drew
        for unit in units if answer.here else ():
            plan.progress[unit - plan.first] = plan.progress[unit - plan.first] or ADDED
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
