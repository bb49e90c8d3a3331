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
from typing import Any

from .. import inputs
from ..calls.call import Call
from ..report import Refusal
from ..runs import Run
from .chain import Chain, Level
from .checks import Checks
from .effects import Trackers
from .jobs import Job, NotRowwiseError, Work
from .parts import Effects, Remark, Report, Send, Unstored
from .pending import Pending
from .plan import Plan
from .reads import Reads
from .reuse import Reuse
from .signals import signals

# Each round asks for a call of the function, and is sent its result and the units' outputs.
Rounds = Generator[Work, tuple[Any, list[bytes]], Any]


# How things stood when a unit began: the time, the reads, the interrupts and the trackers.
Ticket = tuple[float, int, int, Any]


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
        self._reads = Reads(call, job)
        self._trackers = Trackers(job, call, is_task, self._warn)
        self.pending = Pending()
        self._is_rowwise, self._keep = job.options.rowwise, job.options.keep
        self._last_end = 0.0
        self._has_warned = False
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
        if not self._is_rowwise:
            output = self._reuse.output(self.plan, work.units[0]) if self.plan else None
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
                if (output := self._reuse.output(plan, unit) if plan else None) is None:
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

    def _begin(self, work: Work) -> Ticket:
        pending = self.pending
        pending.running += 1
        pending.begun += len(work.units)
        return time.monotonic(), self._reads.mark(work), signals.interrupts, self._trackers.begin()

    def _fail(self, work: Work, ticket: Ticket, error: BaseException) -> None:
        self._trackers.end(ticket[-1], work)
        self.pending.running -= 1
        self.pending.is_torn = True
        if isinstance(error, Exception):
            error.add_note(f"fingerprint: {self.job.name} failed at {work.where()}")
        self.checks.check()

    def _end(
        self, work: Work, ticket: Ticket, result: Any, is_cancelled: bool
    ) -> tuple[Any, list[bytes]]:
        """It runs for every row, so the usual case takes as few calls as it can."""
        start, mark, interrupts, tokens = ticket
        effects = self._trackers.end(tokens, work)
        pending, plan = self.pending, self.plan
        pending.running -= 1
        self.report.computed += work.rows
        result = work.settle(result)
        inputs.mention(work.read())
        records = self._reads.since(mark)
        try:
            outputs = [] if pending.is_closed else work.encode(result)
        except Exception as error:
            outputs = self._lose(error)
        if self.job.shares_objects and outputs:
            self.job.lend(work, result, pending.lent)
        if plan:
            plan.note_computed(work.units)
        if is_cancelled or interrupts != signals.interrupts:
            self.report.interrupted, records = True, None
        now = time.monotonic()
        last = self._last_end
        pending.seconds += now - (start if start > last else last)  # units may overlap
        self._last_end = now
        if outputs and outputs[0] and records == () and effects == {} and not self._keep:
            pending.add(work.units, work.names, outputs)
        elif outputs:
            self._hold(work, result, outputs, records, effects)
        if now >= self.checks.due or now - start > self.checks.slow:
            self.checks.check()
        return result, outputs

    def _lose(self, error: Exception) -> list[bytes]:
        if isinstance(error, NotRowwiseError):
            self._give_up(error)
        else:
            cause = f"its result cannot be pickled ({str(error) or type(error).__name__})"
            self._warn(str(error) if isinstance(error, Refusal) else cause)
        self.report.has_lost_outputs = True
        return []

    def _hold(
        self, work: Work, result: Any, outputs: list[bytes], records: Any, effects: Effects | None
    ) -> None:
        """Keep those of a call's units that may be stored. Without `records` or `effects`, none."""
        units, error = work.units, None
        if self._trackers.unseeded:
            self.chain.note_draws(self._trackers.unseeded)
        wanted = [records is not None and effects is not None and all(outputs)] * len(units)
        if wanted[0] and self._keep:
            wanted, error = self._judged(work, result)
        is_group = len(units) > 1 and bool(effects) and not self._trackers.are_incidental(effects)
        places = [n for n, is_wanted in enumerate(wanted) if is_wanted]
        if is_group and len(places) < len(units):
            places = []
        if places:
            own = [units[n] for n in places]
            self.pending.describe(own, records, effects or {}, is_group)
            self.pending.add(own, [work.names[n] for n in places], [outputs[n] for n in places])
        for place in sorted(set(range(len(units))).difference(places)):
            self._send(Unstored(units[place], outputs[place], {} if place and effects else effects))
        if error:
            raise error

    def _judged(self, work: Work, result: Any) -> tuple[list[bool], Exception | None]:
        """If `keep=` raises, the units are stored all the same: the mended one will judge them."""
        keep = self._keep
        assert keep
        try:
            wanted = [bool(keep(each)) for each in work.results(result)]
        except Exception as error:
            error.add_note(f"fingerprint: keep= failed at {work.where()}")
            return [True] * len(work.units), error
        self.report.refused += wanted.count(False) * work.rows // len(wanted)
        return wanted, None

    def _give_up(self, error: NotRowwiseError) -> None:
        self.pending.close()
        self._warn(f"{error}; remove rowwise=True")

    def _warn(self, cause: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._send(Remark(f"not reusing the {self.job.noun}s of {self.job.name}: {cause}"))
