"""Decides, as each unit's turn comes, whether what the plan has for it may stand in."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from .chain import Chain, Level
from .checks import Checks
from .effects import Trackers
from .parts import Effects, Part
from .pending import Pending
from .plan import DONE, Plan, Stretch, records_of
from .reads import Reads


class Reuse(NamedTuple):
    chain: Chain
    pending: Pending
    checks: Checks
    reads: Reads
    trackers: Trackers

    def output(self, plan: Plan, unit: int) -> bytes | None:
        """A unit's output, with its effects repeated. None if it must be computed."""
        position = unit - plan.first
        if plan.progress[position] != DONE:
            is_known = plan.segment_of[position] >= 0 or plan.stretches or plan.unstored
            if not is_known or self.pending.is_closed or not self._take(plan, unit):
                return None
            plan.progress[position] = DONE
        number = plan.segment_of[position]
        if number < 0:
            return plan.unstored[unit][0] if unit in plan.unstored else None
        try:
            return plan.segments[number].output(plan.place_of[position])
        except FileNotFoundError:  # pruned meanwhile
            return None

    def must_wait(self, plan: Plan, unit: int) -> bool:
        """Whether the missing rows before this one must be computed before it is reused."""
        has_order = self.chain.level is not Level.ANY_ORDER or self.trackers.additions.names
        return unit in plan.stretches or bool(has_order and plan.find(unit))

    def _take(self, plan: Plan, unit: int) -> bool:
        found = plan.find(unit)
        if found and self._is_at_origin():
            if found[0].is_plain or self._follow(plan, unit, Stretch(*found, 1, False)):
                return True
        if unit in plan.unstored:
            effects = plan.unstored[unit][1]
            if effects is None or not self.trackers.fit([effects]):
                return False
            self._repeat({unit: effects}, ())
            return True
        return any(self._follow(plan, unit, each) for each in plan.stretches.get(unit, ()))

    def _is_at_origin(self) -> bool:
        """Whether the state is as the step found it, as far as there is time to look."""
        pending, chain = self.pending, self.chain
        if pending.begun and chain.is_followed:
            is_chain = chain.level is Level.IN_ORDER
            if is_chain or self.checks.can_afford() or chain.glance.sees_a_change():
                self.checks.check()
            if pending.begun and chain.level is not Level.ANY_ORDER:
                return False
            pending.has_skipped = bool(pending.begun)
        return chain.is_at_origin

    def _follow(self, plan: Plan, unit: int, stretch: Stretch) -> bool:
        """Reuse these stored units, if they fit: do what they did, and have the plan give them."""
        segment, place, size, is_link = stretch
        part, offset = segment.locate(place)
        known = part.effects
        effects = {unit + n: known[offset + n] for n in range(size) if offset + n in known}
        if not self._state_fits(part, offset, stretch):
            return False
        covered = part.state.get("covers", ()) if is_link else ()
        if not self.reads.still_hold(records_of(stretch)):
            return False
        if not self.trackers.fit(effects.values(), covered):
            return False
        if is_link and not self.chain.repeat(part, unit):
            return False
        self._repeat(effects, covered)
        for n in range(size):
            plan.assign(unit + n, segment, place + n)
            plan.progress[unit + n - plan.first] = DONE
        if part.lacks_additions:
            self.trackers.additions.served_without()
        return True

    def _state_fits(self, part: Part, offset: int, stretch: Stretch) -> bool:
        if stretch.is_link:
            self.checks.check()
            return not self.pending.begun and self.chain.fits(part)
        if stretch.size == 1 and any(at <= offset < at + n for at, n in part.groups.items()):
            return False
        return (part.is_free or self.chain.is_vouched_for) and self._is_at_origin()

    def _repeat(self, effects: dict[int, Effects], covered: Container[str]) -> None:
        self.trackers.repeat(effects, covered)
        if self.trackers.unseeded:
            self.chain.note_draws(self.trackers.unseeded)
