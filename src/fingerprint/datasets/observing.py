"""Watches a step's function in the process that runs it: what it reads, and its state."""

from __future__ import annotations

import contextlib
import inspect
import json
import random
import time
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from .. import inputs
from ..hashing.errors import UnhashableError
from ..report import Refusal
from ..runs import Run
from .options import Recipe
from .segments import Span

# How much of its time a step may spend on checks of its state that it could do without.
_CHECKING_SECONDS, _CHECKING_SHARE = 0.5, 0.1


class Report(NamedTuple):
    """What a worker has to tell the step."""

    records: list[inputs.Record]
    carried: list[inputs.Record]
    moved: bool  # the function has state, so no unit may be skipped
    unstorable: str | None  # the warning, if the step's result must not be stored
    warnings: list[str]


class Observer:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.call = recipe.call()
        self.moved: bool = self.call.writes_state or self.call.keeps_chance
        self.records: list[inputs.Record] = []  # of what single units read
        self.carried: list[inputs.Record] = []  # of what went into memos, for all later units
        self.unstorable: str | None = None
        self.warnings: list[str] = []
        self.draws = 0  # how often `drew` has said so
        self._checking = 0.0  # seconds spent on looking at the state
        self._started = time.monotonic()
        self._units = 0
        self._overlapping = inspect.iscoroutinefunction(recipe.function)
        self._overlapping |= recipe.rows_see_their_batch
        self._stack = contextlib.ExitStack()
        self._ended = False

    def key(self, is_copied: bool = False) -> str:
        """Equal wherever the function gives a unit the same output.

        The copy of it that `num_proc` makes may have lost what its `lru_cache`s held.
        """
        if found := self.call.found_in_caches:
            return xxh3_128_hexdigest(json.dumps([self.call.key, found, is_copied]).encode())
        return self.call.key

    def __enter__(self) -> Observer:
        outcome = self._stack.enter_context(self.call.running())
        self._random = random.getstate()
        self._watch = self._stack.enter_context(inputs.Watch(self.call))
        self._stack.enter_context(Run((self._watch,), interval=outcome.interval))
        return self

    def __exit__(self, *exception: Any) -> None:
        self._ended = True
        self.span(0)
        self._stack.__exit__(*exception)
        self.moved |= self.call.changed_own_state

    def mark(self) -> int:
        """Call it before a unit, for `span`. A unit that overlaps others shares their inputs."""
        return max(len(self.records) - self._overlapping, 0)

    def span(self, mark: int) -> Span | None:
        """The records of what a unit that has just finished may have read. None if unknown."""
        records = self.records
        try:
            record = self._watch.cut()
            if self._watch.has_carriers:
                self._follow_carriers()
        except Refusal as error:
            self.unstorable = str(error)
            return None
        if record:
            if not records or record != records[-1]:
                records.append(record)
            mark = min(mark, len(records) - 1)
        return None if self.unstorable else (mark, len(records), 0, len(self.carried))

    def _follow_carriers(self) -> None:
        if carried := self._watch.cut_carried():
            self.carried.append(carried)
        # A loaded value shows that it changes only between two looks, so the first must come early.
        self._units += 1
        if self._units.bit_count() == 1 and self.has_time_to_check():
            self.check()

    def has_time_to_check(self) -> bool:
        elapsed = time.monotonic() - self._started
        return self._checking < _CHECKING_SECONDS + _CHECKING_SHARE * elapsed

    def drew(self) -> bool:
        """Whether anything has drawn from `random` since this was last asked.

        It may be to space out retries, or to make the result. Either way, the units that drew
        nothing are the same without the others, and may be stored.
        """
        before, self._random = self._random, random.getstate()
        self.draws += (moved := before != self._random)
        return moved

    def check(self) -> bool:
        """Whether the function has shown any state so far."""
        if not self.moved and not self._ended:
            start = time.monotonic()
            try:
                with inputs.unwatched():
                    self.moved = self.call.moved() and self.call.changed_own_state
            except UnhashableError:  # it now holds something that it did not
                self.moved = True
            self._checking += time.monotonic() - start
        return self.moved

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def report(self) -> Report:
        if self.recipe.strict and not self.unstorable and self.call.generators_moved():
            self.unstorable = "it draws from a global random generator, which is in no key"
        return Report(self.records, self.carried, self.moved, self.unstorable, self.warnings)
