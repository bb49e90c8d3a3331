"""Serves each unit from the plan, or calls the function and records what it did.

The same recorder runs in a step's own process, in a pool's and on an executor's worker. It only
sends messages: whoever receives them stores the units.

A finished unit is sent once a check has shown what it did to the state. See `chain`.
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
from .chain import Chain, Level, Pace
from .effects import Trackers
from .jobs import Job, NotRowwiseError, Work
from .parts import Part, Remark, Report, Send, Unstored
from .pending import Pending
from .plan import ADDED, DONE, Plan, Stretch, records_of
from .reads import Reads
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
        self.plan: Plan | None = None
        self.report = Report()
        self.chain = Chain(job, call, origin or call.key, send)
        self.pace = Pace()
        self._reads = Reads(call, overlapping=job.is_async or job.shares_inputs)
        self._trackers = Trackers(call, job.is_async, is_task)
        self.pending = Pending()
        self._stack = contextlib.ExitStack()
        self._is_recording = True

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
            self.check(is_last=True)
            self._reads.since(0)
        report, reads = self.report, self._reads
        report.records = reads.records + reads.carried
        report.refusal = report.refusal or reads.refusal
        report.has_state = self.chain.level is not Level.ANY_ORDER
        report.draws = list(self._trackers.unseeded.values())
        self._send(report)

    def inside(self) -> Run:
        """What happens in this run belongs to the units."""
        return Run((self._reads.watch,), interval=self.chain.interval)

    # Running

    def run(self, work: Work) -> Any:
        if not self.job.options.rowwise:
            output = self.stored(work.units[0])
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
        units, outputs = work.units, dict[int, bytes]()
        missing: list[int] = []
        self._trackers.begin_batch()
        try:
            for place, unit in enumerate(units):
                if missing and self._must_wait(unit):
                    outputs.update(zip(missing, (yield work.some(missing))[1], strict=False))
                    missing = []
                if (output := self.stored(unit)) is None:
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
        self.check()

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
        error = None
        if not is_storable or not all(outputs):
            wanted = [False] * len(outputs)
        elif self.job.options.keep:
            wanted, error = self._judged(work, result)
        else:
            wanted = None
        self._hold(work, outputs, wanted, records or (), effects)
        if error:
            raise error
        if time.monotonic() >= self.pace.due:
            self.check()
        return result, outputs

    def _encoded(self, work: Work, result: Any) -> list[bytes]:
        try:
            if self._is_recording:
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
        self._stop_recording()
        self._warn(f"{error}; remove rowwise=True")

    def _stop_recording(self) -> None:
        self._is_recording = False
        self.pending.drop()

    def _warn(self, cause: str) -> None:
        self._send(Remark(f"not reusing the {self.job.noun}s of {self.job.name}: {cause}"))

    def check(self, is_last: bool = False) -> None:
        """Look at the state, and send the units that this accounts for."""
        pending, chain = self.pending, self.chain
        is_waiting = chain.level is Level.IN_ORDER and pending.running and not is_last
        if not pending.begun or is_waiting:
            return
        with signals.undisturbed():
            start = time.thread_time()
            is_free = is_linked = changed = False
            if chain.is_followed:
                changed = chain.has_changed()
                is_free = not changed and chain.level is Level.ANY_ORDER
                if changed and pending.running and not is_last:
                    chain.keep_order()
                    return
            if changed and pending.is_mixed:
                if not chain.glance.sees_a_change():
                    return self.give_up_on_mixed_state()
                pending.is_torn = True
            if changed and pending.has_skipped:
                self.report.refusal = _FOUND_LATE
                pending.is_torn = True
            is_whole = pending.is_whole()
            finished = pending.take(self._reads.carried)
            if not is_free and not self.job.options.stateless:
                link = finished.part if finished and is_whole else None
                is_linked = chain.close_link(link, changed, self._reads.variables) and is_whole
            self.pace.checked(start, pending.total, often=chain.level is Level.IN_ORDER)
            if finished:
                finished.part.vouched = not (is_free or is_linked)
                self._send(finished)

    def send_unchanged(self) -> None:
        """For a caller that has just seen that the state is as it was."""
        if finished := self.pending.take(self._reads.carried):
            finished.part.vouched = self.chain.level is not Level.ANY_ORDER
            self._send(finished)

    def salvage(self) -> None:
        """Send what can be sent, although a unit or other code may be running."""
        if self.pending.begun and not self.chain.is_followed:
            self.check(is_last=True)
        elif self.pending.begun and not self.chain.has_changed():
            self.send_unchanged()

    def give_up_on_mixed_state(self) -> None:
        self._stop_recording()
        self.pending.clear()
        names = ", ".join(self.chain.call.written())
        self._warn(f"{names} changed between two of them, some time before that could be checked")
        self.chain.level = Level.NOT_AT_ALL

    # Reusing

    def stored(self, unit: int) -> bytes | None:
        """A unit's output, with its effects repeated. None if it must be computed."""
        plan = self.plan
        if plan is None or not self._is_recording:
            return None
        position = unit - plan.first
        try:
            if plan.progress[position] != DONE:
                if not self._reuse(plan, unit):
                    return None
                plan.progress[position] = DONE
            number = plan.segment_of[position]
            if number < 0:
                return plan.unstored[unit][0] if unit in plan.unstored else None
            return plan.segments[number].output(plan.place_of[position])
        except FileNotFoundError:  # pruned meanwhile
            return None

    def _must_wait(self, unit: int) -> bool:
        """Whether the missing rows before this one must be computed before it is reused."""
        plan = self.plan
        if plan is None or unit in plan.stretches:
            return plan is not None
        found = plan.find(unit)
        has_order = self.chain.level is not Level.ANY_ORDER or self._trackers.additions.names
        return found is not None and bool(has_order)

    def _reuse(self, plan: Plan, unit: int) -> bool:
        number = plan.segment_of[unit - plan.first]
        if number >= 0 and self._is_at_origin():
            segment = plan.segments[number]
            if segment.is_plain:
                return True
            single = Stretch(segment, plan.place_of[unit - plan.first], 1, False)
            if self._follow(plan, unit, single):
                return True
        if unit in plan.unstored:
            effects = plan.unstored[unit][1]
            return effects is not None and self._repeat(plan, unit, [effects])
        return any(self._follow(plan, unit, found) for found in plan.stretches.get(unit, ()))

    def _is_at_origin(self) -> bool:
        """Whether the state is as the step found it, as far as there is time to look."""
        pending, chain = self.pending, self.chain
        if pending.begun and not self.job.options.stateless:
            is_chain = chain.level is not Level.ANY_ORDER
            if is_chain or self.pace.can_afford() or chain.glance.sees_a_change():
                self.check()
            if pending.begun and chain.level is not Level.ANY_ORDER:
                return False
            pending.has_skipped = bool(pending.begun)
        return chain.is_at_origin

    def _follow(self, plan: Plan, unit: int, stretch: Stretch) -> bool:
        """Reuse these stored units, if they fit: do what they did, and have the plan give them."""
        segment, place, size, is_link = stretch
        part, offset = segment.locate(place)
        if is_link:
            self.check()
            if self.pending.begun or not self.chain.fits(part):
                return False
        elif not ((part.is_free or self.job.options.stateless) and self._is_at_origin()) or (
            size == 1 and part.groups and _is_in_a_group(part, offset)
        ):
            return False
        if not self._reads.still_hold(records_of(stretch)):
            return False
        effects = [part.effects[n] for n in range(offset, offset + size) if n in part.effects]
        if not self._trackers.fit(effects) or (is_link and not self.chain.repeat(part)):
            return False
        self._repeat(plan, unit, effects)
        for n in range(size):
            plan.assign(unit + n, segment, place + n)
            plan.progress[unit + n - plan.first] = DONE
        if part.lacks_additions:
            self._trackers.additions.served_without()
        return True

    def _repeat(self, plan: Plan, unit: int, effects: list[Any]) -> bool:
        if not self._trackers.fit(effects):
            return False
        self._trackers.repeat(effects, has_added=plan.progress[unit - plan.first] == ADDED)
        return True


def _is_in_a_group(part: Part, offset: int) -> bool:
    return any(first <= offset < first + size for first, size in part.groups.items())


_FOUND_LATE = Refusal(
    "it changed its state after some rows had been run out of order, so they may be wrong",
    "run it again with load_from_cache_file=False",
)
