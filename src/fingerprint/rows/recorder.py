"""Serves each unit from the plan, or calls the function and records what it did.

The same recorder runs in a step's own process, in a pool's and on an executor's worker. It only
sends messages: whoever receives them stores the units.

A finished unit is sent once a check has shown what it did to the state. See `checks`.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Generator
from typing import Any, NamedTuple

from .. import inputs
from ..calls.call import Call
from ..report import Refusal
from ..runs import Run
from .chain import Chain, Level
from .checks import Checks
from .effects import Trackers
from .jobs import Job, NotRowwiseError, Work
from .parts import Remark, Report, Send, Unstored
from .pending import Pending
from .plan import DONE, Plan
from .reads import Reads
from .reuse import Reuse
from .signals import signals

# Each round asks for a call of the function, and is sent its result and the units' outputs.
Rounds = Generator[Work, tuple[Any, list[bytes]], Any]


class _Ticket(NamedTuple):
    """How things stood when a unit began."""

    mark: int
    interrupts: int
    tokens: Any


class Recorder:
    """Use it as a context manager, and call `run` or `run_async` within `inside()`."""

    def __init__(
        self,
        job: Job,
        send: Send,
        call: Call | None = None,
        origin: str = "",
        is_task: bool = False,
    ) -> None:
        """`origin` is the key that the job had when the step began, if that was earlier."""
        call = call or job.call()
        self.job, self._send = job, send
        self.plan: Plan | None = None  # without one, every unit is computed
        self.report = Report()
        self.chain = Chain(job, call, origin or call.key, send)
        self._reads = Reads(call, overlapping=job.is_async or job.shares_inputs)
        self._trackers = Trackers(call, job.is_async, is_task)
        self.pending = Pending()
        self._stack = contextlib.ExitStack()
        self.checks = Checks(self.chain, self.pending, self._reads, send)
        self._reuse = Reuse(self.chain, self.pending, self.checks, self._reads, self._trackers)

    def __enter__(self) -> Recorder:
        with contextlib.ExitStack() as stack:
            stack.callback(self.chain.stop)
            self.chain.start()
            for part in (self._reads.watch, self._trackers, signals.listening()):
                stack.enter_context(part)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._stack:
            self.checks.check(is_last=True)
            self._reads.since(0)
        report, reads = self.report, self._reads
        report.records = reads.records + reads.carried
        report.refusal = self.checks.refusal or reads.refusal
        report.has_state = self.chain.level is not Level.ANY_ORDER
        report.draws = list(self._trackers.unseeded.values())
        self._send(report)

    def check(self, is_last: bool = False) -> None:
        self.checks.check(is_last)

    def salvage(self) -> None:
        self.checks.salvage()

    def inside(self) -> Run:
        """What happens in this run belongs to the units."""
        return Run((self._reads.watch,), interval=self.chain.interval)

    # Running

    def run(self, work: Work) -> Any:
        if not self.job.options.rowwise:
            output = self.plan and self._reuse.output(self.plan, work.units[0])
            return self._compute(work)[0] if output is None else work.decode([output])
        rounds, answer = self._rounds(work), None
        while True:
            try:
                wanted = rounds.send(answer)  # type: ignore[arg-type]
            except StopIteration as end:
                return end.value
            answer = self._compute(wanted)

    async def run_async(self, work: Work) -> Any:
        rounds, answer = self._rounds(work), None
        while True:
            try:
                wanted = rounds.send(answer)  # type: ignore[arg-type]
            except StopIteration as end:
                return end.value
            answer = await self._compute_async(wanted)

    def _rounds(self, work: Work) -> Rounds:
        """The function gets a batch of just the missing rows."""
        units, plan, outputs = work.units, self.plan, dict[int, bytes]()
        missing: list[int] = []
        self._trackers.begin_batch()
        try:
            for place, unit in enumerate(units):
                if missing and plan and self._reuse.must_wait(plan, unit):
                    outputs.update(zip(missing, (yield work.some(missing))[1], strict=False))
                    missing = []
                if (output := plan and self._reuse.output(plan, unit)) is None:
                    missing.append(place)
                else:
                    outputs[place] = output
            if missing and len(missing) < len(units):
                outputs.update(zip(missing, (yield work.some(missing))[1], strict=False))
            if len(outputs) == len(units):
                return work.decode([outputs[place] for place in range(len(units))])
        except NotRowwiseError as error:
            self._give_up(error)
        finally:
            self._trackers.end_batch()
        return (yield work)[0]

    def _compute(self, work: Work) -> tuple[Any, list[bytes]]:
        ticket = self._begin(work)
        try:
            result = work.call()
        except BaseException as error:
            self._fail(work, ticket, error)
            raise
        return self._end(work, ticket, result, False)

    async def _compute_async(self, work: Work) -> tuple[Any, list[bytes]]:
        ticket = self._begin(work)
        try:
            result = await work.call()
        except BaseException as error:
            self._fail(work, ticket, error)
            raise
        task = asyncio.current_task()
        return self._end(work, ticket, result, bool(task and task.cancelling()))

    # Recording

    def _begin(self, work: Work) -> _Ticket:
        self.pending.begin(len(work.units))
        mark = self._reads.mark(work.neighbours if self.job.shares_inputs else None)
        return _Ticket(mark, signals.interrupts, self._trackers.begin())

    def _fail(self, work: Work, ticket: _Ticket, error: BaseException) -> None:
        self._trackers.end(ticket.tokens)
        self.pending.running -= 1
        self.pending.is_torn = True
        if isinstance(error, Exception):
            error.add_note(f"fingerprint: {self.job.name} failed at {work.where()}")
        self.checks.check()

    def _end(
        self, work: Work, ticket: _Ticket, result: Any, is_cancelled: bool
    ) -> tuple[Any, list[bytes]]:
        effects = self._trackers.end(ticket.tokens)
        pending, plan = self.pending, self.plan
        pending.running -= 1
        if self._trackers.unseeded:
            self.chain.note_draws(self._trackers.unseeded)
        result = work.settle(result)
        inputs.mention(work.read())
        records = self._reads.since(ticket.mark)
        outputs = self._encoded(work, result)
        if plan:
            for unit in work.units:
                plan.progress[unit - plan.first] = DONE
                plan.forget(unit)
        is_storable = records is not None and effects is not None
        if is_cancelled or ticket.interrupts != signals.interrupts:
            self.report.interrupted, is_storable = True, False
        error: Exception | None = None
        wanted: list[bool] | None = None
        if not is_storable or not all(outputs):
            wanted = [False] * len(outputs)
        elif self.job.options.keep:
            wanted, error = self._judged(work, result)
        self._hold(work, outputs, wanted, records or (), effects)
        if error:
            raise error
        if time.monotonic() >= self.checks.due:
            self.checks.check()
        return result, outputs

    def _encoded(self, work: Work, result: Any) -> list[bytes]:
        try:
            if not self.pending.is_closed:
                return work.encode(result)
        except NotRowwiseError as error:
            self._give_up(error)
        except Exception as error:
            if not self.report.has_lost_outputs:
                cause = f"its result cannot be pickled ({str(error) or type(error).__name__})"
                self._warn(str(error) if isinstance(error, Refusal) else cause)
        self.report.has_lost_outputs = True
        return []

    def _judged(self, work: Work, result: Any) -> tuple[list[bool] | None, Exception | None]:
        """If `keep=` raises, the units are stored all the same: the mended one will judge them."""
        keep = self.job.options.keep
        assert keep
        try:
            wanted = [bool(keep(each)) for each in work.results(result)]
        except Exception as error:
            error.add_note(f"fingerprint: keep= failed at {work.where()}")
            return None, error
        self.report.refused += wanted.count(False) * work.rows // len(wanted)
        return None if all(wanted) else wanted, None

    def _hold(
        self,
        work: Work,
        outputs: list[bytes],
        wanted: list[bool] | None,
        records: Any,
        effects: Any,
    ) -> None:
        """`wanted` says which units may be stored, unless all may."""
        units = work.units
        is_group = len(units) > 1 and bool(effects) and not self._trackers.are_incidental(effects)
        if wanted is None:
            if outputs:
                self.pending.add(units, work.names, outputs, records, effects, is_group)
            return
        for place, output in enumerate(outputs):
            if wanted[place] and not is_group:
                unit, name = units[place], work.names[place]
                self.pending.add([unit], [name], [output], records, effects, False)
            else:
                self._send(
                    Unstored(units[place], output, effects if place == 0 or not effects else {})
                )

    def _give_up(self, error: NotRowwiseError) -> None:
        self.pending.close()
        self._warn(f"{error}; remove rowwise=True")

    def _warn(self, cause: str) -> None:
        self._send(Remark(f"not reusing the {self.job.noun}s of {self.job.name}: {cause}"))
