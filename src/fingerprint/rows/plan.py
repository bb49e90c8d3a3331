"""Which stored output serves each unit of a window."""

from __future__ import annotations

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import inputs
from .archive import Archive
from .jobs import Window
from .options import Options
from .parts import DRAWN, Effects, Part
from .segments import Segment

DONE = 1  # in `Plan.progress`: all of a unit's effects have happened in this run
_MISSING = -1
_AT_ONCE = 1 << 16


class Stretch(NamedTuple):
    """Stored units that serve only together: a link of a chain, or one batch's rows."""

    segment: Segment
    place: int
    size: int
    is_link: bool


class Plan:
    """Arrays by a unit's place in the window, with no Python object for each."""

    def __init__(self, units: range) -> None:
        self.first = units.start
        self.segments: list[Segment] = []
        self._numbers: dict[Segment, int] = {}
        self.segment_of = array.array("i", [_MISSING]) * len(units)
        self.place_of = array.array("i", [0]) * len(units)
        self.progress = bytearray(len(units))
        self.stretches: dict[int, list[Stretch]] = {}  # by first unit, the best first
        self.unstored: dict[int, tuple[bytes, Effects | None]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_numbers": {}}

    def _number_of(self, segment: Segment) -> int:
        if segment not in self._numbers:
            self._numbers[segment] = len(self.segments)
            self.segments.append(segment)
        return self._numbers[segment]

    def assign(self, unit: int, segment: Segment, place: int) -> None:
        position = unit - self.first
        self.segment_of[position], self.place_of[position] = self._number_of(segment), place

    def find(self, unit: int) -> tuple[Segment, int] | None:
        number = self.segment_of[unit - self.first]
        return None if number < 0 else (self.segments[number], self.place_of[unit - self.first])

    def has(self, unit: int) -> bool:
        return self.find(unit) is not None or unit in self.unstored

    def forget(self, unit: int) -> None:
        self.segment_of[unit - self.first] = _MISSING

    def note_computed(self, units: Sequence[int]) -> None:
        for unit in units:
            position = unit - self.first
            self.segment_of[position], self.progress[position] = _MISSING, DONE

    def note(self, segment: Segment, units: Sequence[int]) -> None:
        """Take in what this run has just stored."""
        positions = np.array(units) - self.first
        places = np.flatnonzero(positions >= 0)
        np.frombuffer(self.segment_of, np.int32)[positions[places]] = self._number_of(segment)
        np.frombuffer(self.place_of, np.int32)[positions[places]] = places
        for part, first in zip(segment.parts, segment.firsts, strict=False):
            stretches = [Stretch(segment, first + at, n, False) for at, n in part.groups.items()]
            if part.start:
                stretches = [Stretch(segment, first, part.count, True)]
            for found in stretches:
                unit = units[found.place]
                if (
                    unit >= self.first
                    and units[found.place + found.size - 1] == unit + found.size - 1
                ):
                    self.stretches.setdefault(unit, []).insert(0, found)

    def covered(self) -> np.ndarray:
        """For each unit, whether something stored may serve it."""
        found = np.frombuffer(self.segment_of, np.int32) >= 0
        for unit, stretches in self.stretches.items():
            start = unit - self.first
            found[start : start + max(stretch.size for stretch in stretches)] = True
        return found


class Search:
    """Makes the plan for a window. Use it outside any watch."""

    def __init__(self, archive: Archive, window: Window, options: Options, waivers: Iterable[str]):
        self._window, self._options = window, options
        self.plan = Plan(window.units)
        self.records: list[inputs.Record] = []  # that the planned units rest on
        self.replaces = False  # whether stored units are to be computed again, as out of date
        self._stale: list[tuple[int, inputs.Record]] = []  # units, and what no longer holds
        self.matched: dict[Segment, int] = {}  # how many of each one's units
        self._best: list[Part | None] = [None] * len(window.units)
        self._refused: dict[int, float] = {}
        # Candidates that cannot be judged one at a time.
        self._with_inputs: list[tuple[int, Stretch]] = []
        self._stretches: dict[tuple[int, Stretch], int] = {}  # with how many of their units match
        self._groups: dict[Part, dict[int, int]] = {}
        for view in archive.views():
            if (digests := window.digests(view)) is not None:
                for start in range(0, len(digests), _AT_ONCE):
                    self._match(archive, digests[start : start + _AT_ONCE], self.plan.first + start)
        if self._with_inputs or self._stretches:
            self._check_inputs(waivers)
        for stretches in self.plan.stretches.values():
            stretches.sort(key=lambda found: (part_of(found).created, found.size), reverse=True)
        if self._refused or (options.keep and self.matched):
            self._drop_refused()

    def _match(self, archive: Archive, digests: np.ndarray, first: int) -> None:
        last, start, stop, matched = None, 0, 0, self.matched
        for position, segment, place in archive.matches(digests):
            if segment is not last or not start <= place < stop:  # neighbours mostly share a part
                part, offset = segment.locate(place)
                last, start, stop = segment, place - offset, place - offset + part.count
                is_usable = self._is_usable(part)
                is_alone = is_usable and part.stands_alone
                matched.setdefault(segment, 0)
            matched[segment] += 1
            unit = first + position
            if is_alone:
                self._offer(unit, segment, place, part)
            elif part.refused:
                self._refused[unit] = max(part.created, self._refused.get(unit, 0.0))
            elif is_usable:
                self._consider(unit, segment, place, part, place - start)

    def _is_usable(self, part: Part) -> bool:
        options = self._options
        if options.refresh or (options.fresh and not options.fresh({"created": part.created})):
            self.replaces = True
            return False
        return not part.refused and (options.stateless or not part.vouched)

    def _consider(self, unit: int, segment: Segment, place: int, part: Part, offset: int) -> None:
        if part.start and not self._options.stateless:
            self._count(unit - offset, Stretch(segment, place - offset, part.count, True))
        elif part.groups and (first := self._first_of_group(part, offset)) is not None:
            back = offset - first
            self._count(unit - back, Stretch(segment, place - back, part.groups[first], False))
        elif part.shared or offset in part.inputs:
            self._with_inputs.append((unit, Stretch(segment, place, 1, False)))
        else:
            self._offer(unit, segment, place, part)

    def _count(self, unit: int, stretch: Stretch) -> None:
        self._stretches[unit, stretch] = self._stretches.get((unit, stretch), 0) + 1

    def _first_of_group(self, part: Part, offset: int) -> int | None:
        if part not in self._groups:
            sizes = part.groups.items()
            self._groups[part] = {at + n: at for at, size in sizes for n in range(size)}
        return self._groups[part].get(offset)

    def _offer(self, unit: int, segment: Segment, place: int, part: Part) -> None:
        """The newest output serves. One that drew may not fit, so the others that did are kept."""
        plan, best = self.plan, self._best[unit - self.plan.first]
        if best is not None:
            older = plan.find(unit) if part.created > best.created else (segment, place)
            assert older
            if _has_drawn(*older):
                plan.stretches.setdefault(unit, []).append(Stretch(*older, 1, False))
        if best is None or part.created > best.created:
            self._best[unit - plan.first] = part
            plan.assign(unit, segment, place)

    def _check_inputs(self, waivers: Iterable[str]) -> None:
        """All records are checked at once, so that one listing can answer for many objects."""
        whole = [(unit, found) for (unit, found), n in self._stretches.items() if n == found.size]
        candidates = whole + self._with_inputs
        records = {id(r): r for _, found in candidates for r in records_of(found)}
        changed = inputs.changed_among(list(records.values()), waivers)
        stale = {ident for ident, is_stale in zip(records, changed, strict=True) if is_stale}
        used: dict[int, inputs.Record] = {}
        for number, (unit, found) in enumerate(candidates):
            own = {id(record): record for record in records_of(found)}
            if outdated := next(filter(stale.__contains__, own), None):
                self._stale += ((unit + n, own[outdated]) for n in range(min(found.size, 2)))
            else:
                used |= own
                if number < len(whole):
                    self.plan.stretches.setdefault(unit, []).append(found)
                else:
                    self._offer(unit, found.segment, found.place, part_of(found))
        self.records = list(used.values())

    def _drop_refused(self) -> None:
        plan = self.plan
        for unit in self._window.units if self._options.keep else self._refused:
            if (found := plan.find(unit)) and not self._is_wanted(unit, *found):
                plan.forget(unit)
        for unit, stretches in list(plan.stretches.items()):
            stretches[:] = [
                found
                for found in stretches
                if all(
                    self._is_wanted(unit + n, found.segment, found.place + n)
                    for n in range(found.size)
                )
            ]
            if not stretches:
                del plan.stretches[unit]

    def _is_wanted(self, unit: int, segment: Segment, place: int) -> bool:
        if segment.locate(place)[0].created < self._refused.get(unit, 0.0):
            return False
        keep = self._options.keep
        if keep and not keep(self._window.result(unit, segment.output(place))):
            self.replaces = True
            return False
        return True

    def lost(self) -> list[inputs.Record]:
        """For each unit that only a changed input keeps from serving, the record of that."""
        if not self._stale:
            return []
        covered, first = self.plan.covered(), self.plan.first
        return [record for unit, record in dict(self._stale).items() if not covered[unit - first]]

    def parts(self) -> Iterator[tuple[Part, int]]:
        """Those that are planned to serve, each with the number of its units that do."""
        counts: dict[Any, int] = {}
        is_planned = map(_MISSING.__ne__, self.plan.segment_of)
        for part, run in itertools.groupby(itertools.compress(self._best, is_planned)):
            counts[part] = counts.get(part, 0) + len(list(run))
        yield from counts.items()
        for unit, (best, *_) in self.plan.stretches.items():
            if not self.plan.find(unit):
                yield part_of(best), best.size


def _has_drawn(segment: Segment, place: int) -> bool:
    part, offset = segment.locate(place)
    return DRAWN in part.effects.get(offset, ())


def part_of(stretch: Stretch) -> Part:
    return stretch.segment.locate(stretch.place)[0]


def records_of(stretch: Stretch) -> list[inputs.Record]:
    part, offset = stretch.segment.locate(stretch.place)
    return part.records(offset, stretch.size)
