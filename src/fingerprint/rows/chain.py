"""The state of a step's function: whether it changes, and the links that let a rerun repeat it.

A link is a cached call. It holds the key of the state before some consecutive units, and their
writes. It serves wherever that state and those units meet again, so links need no other order.
"""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Collection, Iterable

from .. import inputs
from ..calls.call import Call, Overtaken
from ..hashing.errors import UnhashableError
from ..report import Refusal
from ..state.glance import Glance
from ..state.replay import Shared
from ..tables import once
from .jobs import Job, Lent
from .parts import Part, Remark

_KEEPS_CHANCE = "it keeps a random value in a memo or a lazy load"


class Level(enum.Enum):
    """How stored units may be reused. A step only ever moves down."""

    ANY_ORDER = enum.auto()
    IN_ORDER = enum.auto()
    NOT_AT_ALL = enum.auto()


class Chain:
    def __init__(self, job: Job, call: Call, origin: str, say: Callable[[Remark], None]) -> None:
        """`origin` is the key of the state in which the step began."""
        self._job, self.call, self._origin, self._say = job, call, origin, say
        self.level = Level.ANY_ORDER
        self.is_vouched_for = job.options.stateless
        self.is_at_origin = self.is_vouched_for or call.key == origin
        self._has_told = False
        self._running = contextlib.ExitStack()

    def start(self) -> None:
        self._watch()
        if self.is_vouched_for:
            return
        if self.call.keeps_chance:
            self.stop_reusing(_KEEPS_CHANCE)
        elif self.call.writes_state or not self.is_at_origin:
            self.level = Level.IN_ORDER
            # Otherwise the first link says so, and knows better what has changed.
            if self._job.is_async or self._job.options.shard:
                self.keep_order()

    def _watch(self) -> None:
        self.interval = self._running.enter_context(self.call.running(is_link=True)).interval
        vars(self).pop("glance", None)

    def stop(self) -> None:
        with inputs.unwatched():
            self._running.close()

    @once
    def glance(self) -> Glance:
        """Of the state as it is when this is first asked for, in each link."""
        return Glance(self.call.state)

    @property
    def is_followed(self) -> bool:
        """Whether changes to the state still decide anything."""
        return self.level is not Level.NOT_AT_ALL and not self.is_vouched_for

    def has_changed(self) -> bool:
        """Whether the state is no longer that at the start of this link."""
        try:
            with inputs.unwatched():
                return self.call.has_written()
        except UnhashableError as error:
            self.stop_reusing(f"its state can no longer be read ({error.reason})")
            return True

    def note_draws(self, libraries: Collection[str]) -> None:
        """A value that is drawn into a memo shapes later units, which draw nothing themselves."""
        if self.is_followed and any(p in libraries for p, _ in self.call.state.names_in_fills):
            self.stop_reusing(_KEEPS_CHANCE)

    def keep_order(self) -> None:
        if self.level is not Level.NOT_AT_ALL and not self._has_told:
            self._has_told = True
            noun = self._job.noun
            cause = f"it changes {', '.join(self.call.written())}"
            if self._job.options.keep:
                cause += f", and a {noun} that keep= refuses ends what can be reused"
            self._lower(Level.IN_ORDER, f"{self._job.name} reuses {noun}s only in order", cause)

    def stop_reusing(self, cause: str) -> None:
        if self.level is not Level.NOT_AT_ALL:
            self.is_at_origin = False
            summary = f"not reusing the {self._job.noun}s of {self._job.name}"
            self._lower(Level.NOT_AT_ALL, summary, cause)

    def _lower(self, level: Level, summary: str, cause: str) -> None:
        self.level, job = level, self._job
        option = "run it through fp.datasets with" if job.options.strict else "add"
        fix = (
            f"If no {job.noun}'s result depends on that, and no later code, {option} stateless=True"
        )
        if job.options.shard:
            raise ValueError(f"shard= needs {job.noun}s that can run in any order: {cause}. {fix}")
        self._say(Remark(f"{summary}: {cause}. {fix}", level is Level.NOT_AT_ALL, True))

    def close_link(
        self, part: Part | None, lent: Lent, changed: bool, variables: Iterable[str]
    ) -> None:
        """Right after `has_changed`: make a link of the part, if that can be done, and go on."""
        try:
            with inputs.unwatched():
                shared = self._job.shared(lent) if part else Shared()
                state, writes = self.call.pack_writes(shared, variables)
        except Refusal as refusal:
            return self.stop_reusing(refusal.cause)
        self.keep_order()
        if part:
            part.start, part.state, part.writes = self.call.key, state, writes
        if changed:
            self.stop()
            self._begin_link()

    def _begin_link(self) -> None:
        try:
            with inputs.unwatched():
                self.call = self._job.call()
                self._watch()
        except UnhashableError as error:
            self.stop_reusing(f"its state can no longer be read ({error.reason})")
        else:
            self.is_at_origin = self.call.key == self._origin

    def fits(self, link: Part) -> bool:
        """For a state that has not changed since this link of the run began."""
        if self.level is Level.NOT_AT_ALL or link.start != self.call.key:
            return False
        return not any(self.call.objections(link.state))

    def repeat(self, link: Part, unit: int) -> bool:
        """For a link that begins at this unit."""
        if not link.state.get("writes") and not link.state.get("results"):
            return True
        self.stop()
        try:
            with inputs.unwatched():
                item_at = functools.partial(self._job.item_at, unit)
                results = self.call.repeat_writes(link.state, link.writes, item_at)
            if results:
                self._job.take_results(unit, results)
        except Overtaken:
            return False
        finally:
            self._begin_link()
        if self.level is Level.ANY_ORDER:  # the run that stored it has said so
            self.level = Level.IN_ORDER
            if self._job.options.shard:
                self.stop_reusing("it changes its state")
        return True
