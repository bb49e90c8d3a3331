"""What the library runs in place of a step's function.

It answers from segments where it can, calls the function where it cannot, and publishes what it
has computed every few seconds. With `num_proc`, each shard's process has a copy of its own.
"""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Generator
from typing import Any

from .. import inputs
from . import rowwise, segments
from .calling import Caller, why_not_kept
from .observing import Observer
from .options import Recipe
from .segments import Draft, Segments, Stored
from .units import Units

# Each round asks for a call of the function on some rows, and is sent its result.
Rounds = Generator[tuple[list[Any], Any], Any, Any]

# A look at `random` takes longer than a quick row, so a run of those shares one.
_QUICK_ROW, _LOOK_SECONDS = 0.001, 0.05


class StandIn:
    """Without `digests`, the function is only observed."""

    _drawless: int  # how many units of the draft are known to have drawn nothing from `random`

    def __init__(
        self, recipe: Recipe, units: Units, shelf: Segments, digests: Any, stored: Stored | None
    ) -> None:
        self.recipe, self.units, self.shelf = recipe, units, shelf
        self.digests, self.stored = digests, stored

    @property
    def function(self) -> Any:
        if inspect.iscoroutinefunction(self.recipe.function):
            return self._later
        return self._now if self.recipe.options["batched"] else self._row

    def start(self, observer: Observer) -> None:
        self.observer = observer
        self._caller = Caller(self.recipe)
        self._open = functools.lru_cache(maxsize=4096)(segments.open_outputs)
        self._keeping = self._reusing = self.digests is not None
        self._new_draft()
        self._next_look = self._last_row = time.monotonic()
        self._computed = False  # since the state was last checked
        self._skipped = False  # after that
        self._has_run = False  # since its writes were last followed
        self._followed = 0  # how many records that has covered
        self._batched = self.recipe.options["batched"]
        self._shares_inputs = self.recipe.rows_see_their_batch
        self._marked = -1, 0

    def _row(self, *arguments: Any) -> Any:
        """What `_now` would do for a single row, in a third of the time."""
        given, row, caller = arguments[:-2], arguments[-2], self._caller
        if self.stored and self._reusing and (known := self._known([row])):
            return caller.decode(given, known)
        mark = self._mark(row) if self._shares_inputs else len(self.observer.records)
        self._computed = self._has_run = True
        if caller.call_row:
            result = caller.call_row(*given)
        else:
            result = caller.call(given, row, arguments[-1])
        if self._keeping:
            span = self.observer.span(mark)
            try:
                output = caller.encode_row(given[0], result)
            except Exception as error:
                self._give_up(error)
                return result
            if span and output:
                self._draft.add_one(row, output, span)
            now = time.monotonic()
            if now - self._last_row > _QUICK_ROW or now > self._next_look:
                self._look()
            self._last_row = now
        return result

    def _now(self, *arguments: Any) -> Any:
        *given, indices, rank = arguments
        rounds, result = self._rounds(given, indices), None
        while True:
            try:
                wanted = rounds.send(result)
            except StopIteration as end:
                return end.value
            result = self._caller.call(*wanted, rank)

    async def _later(self, *arguments: Any) -> Any:
        *given, indices, rank = arguments
        rounds, result = self._rounds(given, indices), None
        while True:
            try:
                wanted = rounds.send(result)
            except StopIteration as end:
                return end.value
            result = await self._caller.call(*wanted, rank)

    def _rounds(self, given: list[Any], indices: Any) -> Rounds:
        if not self._batched:
            units = [indices]
        else:
            units = indices if self.units.are_rows else [self.units.batch_of(indices[0])]
        known = self._known(units) if self.stored and self._reusing else None
        try:
            if known and None in known and self._keeping:  # some rows of a batch
                places = [n for n, output in enumerate(known) if output is None]
                some = [rowwise.rows_of(part, places) for part in given]
                wanted = [indices[n] for n in places]
                _, computed = yield from self._compute(some, wanted, wanted)
                for place, output in zip(places, computed, strict=False):
                    known[place] = output
            if known and None not in known:
                return self._caller.decode(given, known)
        except rowwise.NotRowwiseError as error:
            self._give_up(error)
        result, _ = yield from self._compute(given, indices, units)
        return result

    def _known(self, units: list[int]) -> list[Any] | None:
        """The stored output of each unit or None, if there is any and it may be used."""
        if self._has_run:
            self._follow_writes()
        known = list(map(self._output, units))
        if known.count(None) == len(known):
            return None
        if self._computed:
            if self.observer.has_time_to_check():
                self._check()
            self._skipped = self._computed
        return known if self._reusing else None

    def _follow_writes(self) -> None:
        """The stored units were checked against the files as they were before any unit ran."""
        stored, observer = self.stored, self.observer
        assert stored
        self._has_run = False
        if observer.span(0) is None:
            stored.drop_reliant()
        for record in observer.records[self._followed :]:
            stored.drop_overwritten(record)
        self._followed = len(observer.records)

    def _output(self, unit: int) -> bytes | None:
        stored = self.stored
        assert stored
        file = stored.file_of.item(unit)
        if file < 0:
            return stored.unstored.get(unit)
        try:
            output: bytes = self._open(stored.files[file])[stored.place_of.item(unit)].as_py()
        except FileNotFoundError:  # pruned meanwhile
            return None
        return output

    def _compute(self, given: list[Any], indices: Any, units: list[int]) -> Rounds:
        """Gives the function's result, and the bytes for each unit if they can be had."""
        mark, draws = self._mark(units[0]), self.observer.draws
        self._computed = True
        result = yield given, indices
        self._has_run = True
        if not self._keeping:
            return result, []
        result = self._caller.plain(result, indices)
        span = self.observer.span(mark)
        try:
            encoded = self._caller.encode(given, indices, result)
        except Exception as error:
            self._give_up(error)
            return result, []
        if span and encoded[0] and draws == self.observer.draws:
            self._draft.add(units, encoded, span)
        self._look()
        return result, encoded

    def _look(self) -> None:
        self._drop_draws()
        if self._draft.is_due():
            self.publish()
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def _drop_draws(self) -> None:
        if self.observer.drew():
            self._draft.keep_only(self._drawless)
        self._drawless = len(self._draft.units)

    def _new_draft(self) -> None:
        self._draft = Draft()
        self._drawless = 0

    def _mark(self, unit: int) -> int:
        """Rows that are formatted together depend on all that their transform read."""
        if not self._shares_inputs:
            return self.observer.mark()
        if (batch := self.units.batch_of(unit)) != self._marked[0]:
            self._marked = batch, self.observer.mark()
        return self._marked[1]

    def _give_up(self, error: Exception) -> None:
        self._keeping = False
        if isinstance(error, rowwise.NotRowwiseError):
            self._reusing = False
            self._new_draft()
        self.observer.warn(why_not_kept(self.observer.call.name, error))

    def _check(self) -> None:
        observer = self.observer
        if observer.check():
            self._keeping = self._reusing = False
            self._new_draft()
            # No stored unit drew from a global generator, so skipping one cannot matter to that.
            if self._skipped and not observer.call.generators_moved():
                observer.unstorable = state_found_late(observer.call.name)
        self._computed = self._skipped = False

    def publish(self) -> None:
        """Store the finished units, unless the function has shown state."""
        self._drop_draws()
        if self._draft.units or self._skipped:
            self._check()
        if self._draft.units:
            observer = self.observer
            self._draft.seconds = time.monotonic() - self._draft.begun
            try:
                with inputs.unwatched():
                    self.shelf.publish(
                        self._draft, self.digests, observer.records, observer.carried
                    )
            except OSError:  # the whole result will meet the same fault, and tell of it
                self._keeping = False
        self._new_draft()


def state_found_late(name: str) -> str:
    return (
        "it changed its state after some rows had been run out "
        "of order, so they may be wrong; run it again with load_from_cache_file=False"
    )
