"""Watches one run of a call, and says whether a hit could leave the program as the run did."""

from __future__ import annotations

import contextlib
import inspect
import threading
from collections.abc import Hashable
from typing import Any

from ..bytecode.places import Place
from ..bytecode.shapes import CONSTRUCTORS
from ..hashing.graph import Graph
from ..hashing.node import Node
from ..origins.libraries import library_of_namespace
from ..report import Refusal
from ..tables import once
from . import fill_ends, lru, totals, tracing
from .basis import same_basis
from .contributions import Contribution
from .draws import Draws
from .hints import refusal_about
from .kept import Kept
from .keyed import KeyedState
from .overlap import Interval
from .overlooked import Overlooked, table
from .proofs import Kind, cached_properties
from .survey import Ident, Survey
from .variables import Variable
from .writes import Edit, Writes


class Outcome:
    """A context manager around the run. Afterwards, `refusal` says why a hit could not."""

    def __init__(
        self, keyed: KeyedState, refusal: Refusal | None, is_step: bool, is_link: bool
    ) -> None:
        self._keyed, self._is_link = keyed, is_link  # a link's units keep their own additions
        self._overlooked = dict(keyed.overlooked)
        self.draws = Draws(keyed, is_step)
        self.interval: Interval | None = None  # for the `Run` that the function is called in
        self.contribution: Contribution | None = None  # None if it only keeps a log
        self.moved: list[str] = []  # global generators
        self.in_caches: dict[lru.Held, list[lru.Changed]] = {}  # the values that it has changed
        self.refusal = self._lasting_refusal = refusal

    @once
    def writes(self) -> Writes:
        overlooked = {ident: variable for ident, (variable, _) in self._overlooked.items()}
        return Writes(self._keyed.survey, overlooked, self._keyed.blind)

    def __enter__(self) -> Outcome:
        keyed = self._keyed
        if keyed.is_stateless:
            return self
        self._found_before = keyed.values_in_caches
        self._cache_misses = {held: cache.cache_info().misses for cache, held, _ in keyed.caches}
        kept: dict[Kept, Variable | None] = {held: None for _, held, _ in keyed.caches}
        kept |= {found: variable for variable, found in self._overlooked.values()}
        with contextlib.ExitStack() as stack:
            self.interval = Interval(self.writes.watched, lambda: keyed.ordinary)
            stack.enter_context(self.interval)
            if kept:
                self._start(list(kept))
                stack.callback(self._finish, list(kept))
                stack.enter_context(fill_ends.observing(kept))
            if self._overlooked and not self._is_link and keyed.additions.repeated:
                stack.enter_context(tracing.probing(keyed.additions.probes()))
                self.contribution = keyed.additions.contribution(_may_overlap(keyed.survey))
                stack.enter_context(self.contribution)
            self._stack = stack.pop_all()
        return self

    def _start(self, kept: list[Kept]) -> None:
        with table.lock:
            overlooked = self._overlooked.items()
            self._unfilled = {
                ident
                for ident, (v, found) in overlooked
                if found.is_as_first(v) or totals.follows(v.seen(), found.first)
            }
            for each in kept:
                each.running += 1
                each.started += 1

    def _finish(self, kept: list[Kept]) -> None:
        with table.lock:
            for each in kept:
                each.running -= 1
                if not each.running:
                    each.forget_fills()

    def __exit__(self, *exception: Any) -> None:
        try:
            self.draws.close()
            self.look()
        finally:
            if not self._keyed.is_stateless:
                self._stack.close()

    @property
    def wrote(self) -> bool:
        if self.refusal or self._keyed.is_stateless:
            return bool(self.refusal)
        return self.writes.any() or bool(self.in_caches)

    def look(self) -> None:
        """Judge what has happened so far."""
        self.moved = self.draws.moved()
        if self._keyed.is_stateless:
            return
        try:
            refusal = self._compare()
        except Exception as error:
            refusal = Refusal(f"its state can no longer be read ({error})")
        self.refusal = self._lasting_refusal or refusal

    def _compare(self) -> Refusal | None:
        keyed, writes = self._keyed, self.writes
        after = keyed.again()
        if after is keyed.graph and not writes.any():  # each variable and item is the same object
            return None
        if keyed.overlooked and not self._take_in_fills(after):
            after = keyed.again()
        for cache, held, node in keyed.caches:
            self._take_in_cache(cache, held, node, after)
        writes.compare(after, set(keyed.overlooked), keyed.again)
        if not writes.any() and not self.in_caches:
            return None
        Interval.writes_so_far += 1
        return self._from_outside() or self._overlap()

    def _take_in_fills(self, after: Graph) -> bool:
        """False if a variable has turned out to be ordinary state."""
        keyed = self._keyed
        same = after.root.digest == keyed.graph.root.digest
        proofs = None if same else keyed.proofs_in(after)
        changed: dict[Ident, bool] = {}  # for each, whether it was made from what the key holds
        with table.lock:
            for ident, (variable, found) in keyed.overlooked.items():
                size = found.size()
                if not found.take_in(variable):
                    changed[ident] = True
                if proofs is not None and (found.size() > size or ident in changed):
                    if ident not in proofs or not same_basis(found.basis, proofs[ident].basis):
                        changed[ident] = False
                if found.kind is Kind.MEMO and found.size() > size:
                    if keyed.additions.are_made_by_filling(variable):
                        changed[ident] = False
            # What is loaded together is written together, or a hit would leave half a load.
            fills = {fill for ident in changed for fill in keyed.overlooked[ident][1].fills}
            for ident, (_, found) in keyed.overlooked.items():
                if found.kind is Kind.LAZY and not fills.isdisjoint(found.fills):
                    changed.setdefault(ident, True)
            for ident in changed:
                keyed.overlooked[ident][1].disproved = True
        for ident, is_from_the_key in changed.items():
            self._count_as_written(*keyed.overlooked.pop(ident), is_from_the_key)
        return not changed

    def _count_as_written(self, variable: Variable, found: Overlooked, from_the_key: bool) -> None:
        """The key holds it unfilled. That will do if it was as a fill would have made it now."""
        was_as_made = from_the_key and found.is_sure and found.kind is not Kind.WRITE_ONLY
        if not was_as_made:
            found.withdraw()
            if variable.ident not in self._unfilled:
                survey, cause = self._keyed.survey, f"it changes what {variable.name} holds"
                self._lasting_refusal = refusal_about(cause, [survey.spelled(variable)], survey)
        if found.kind is Kind.MEMO or variable.ident not in self._unfilled:
            self.writes.rewrite(variable, in_place=found.kind is Kind.MEMO)

    def _take_in_cache(self, cache: Any, held: lru.Held, node: Node, after: Graph) -> None:
        if refusal := self._keyed.additions.against_cache(lru.name_of(cache), node):
            self._lasting_refusal = refusal
        has_run = cache.cache_info().misses != self._cache_misses[held]
        if has_run and all(other.digest != node.digest for other in after.subjects):
            held.has_state = True  # its values depend on when they were asked for
        is_steady = held.take_in(cache, node)
        changed = held.changed(cache, node, self._found_before[held]) if is_steady else None
        if changed is None:
            cause = f"it changes a value that the lru_cache of {lru.name_of(cache)} holds"
            self._lasting_refusal = Refusal(cause)
            held.withdraw()
        if changed != []:
            self.in_caches[held] = changed or []
        else:
            self.in_caches.pop(held, None)

    def _from_outside(self) -> Refusal | None:
        survey, writes = self._keyed.survey, self.writes
        assigned = (found.variable for found in writes.assignments.values() if found.node)
        foreign = [
            v for v in assigned if v.ident not in self._overlooked and not _may_assign(v, survey)
        ]
        foreign += filter(None, (_only_read(edit, survey) for edit in writes.edits.values()))
        if not foreign:
            return None
        return refusal_about(
            f"{foreign[0].name} changed while it ran", map(survey.spelled, foreign), survey
        )

    def _overlap(self) -> Refusal | None:
        writes, survey = self.writes, self._keyed.survey
        caches = {
            id(c): lru.name_of(c) for c, held, _ in self._keyed.caches if held in self.in_caches
        }
        written: set[Hashable] = {*writes.assignments, *writes.edits, *caches}
        rivals: set[Any] = self.interval.rivals_for(written) if self.interval else set()
        if not rivals:
            return None
        names = [survey.names_of(a.variable) for i, a in writes.assignments.items() if i in rivals]
        names += (
            survey.names_above(e.node) for ident, e in writes.edits.items() if ident in rivals
        )
        names += ((name, "") for ident, name in caches.items() if ident in rivals)
        cause = f"it changes {names[0][0]} while other calls that use it are running"
        return refusal_about(cause, (spelled for _, spelled in names), survey)


def _may_overlap(survey: Survey) -> bool:
    """Whether other code of the program may well run while the call does."""
    if threading.current_thread() is not threading.main_thread():
        return True
    return any(
        inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in survey.entries
    )


def _may_assign(variable: Variable, survey: Survey) -> bool:
    if variable.where == "global" and library_of_namespace(variable.holder):
        return True
    if variable.name in cached_properties(type(variable.holder)):
        return True
    if variable.where == "attr" and getattr(survey.entry, "__name__", "") in CONSTRUCTORS:
        return True
    uses = survey.uses(variable, exactly=True)
    if uses is None or (variable.where == "free" and not uses):  # a library's closure
        return True
    if any(place in shapes.assigned for _, shapes, place in uses):
        return True
    if variable.where == "free":
        return False
    as_attribute = Place("attr", variable.name)
    return any(as_attribute in shapes.assigned for shapes in survey.shapes.values())


def _only_read(edit: Edit, survey: Survey) -> Variable | None:
    """The variable of a container that the code can only have looked at."""
    holders = [survey.variable_at.get(way) for way in survey.parents.get(edit.node, ())]
    if type(edit.target) not in (list, dict, set) or edit.target is not survey.subjects[edit.node]:
        return None
    for variable in holders:
        uses = variable and survey.uses(variable, exactly=True)
        if not uses or not all(place in shapes.looked_at for _, shapes, place in uses):
            return None
    return holders[0] if holders else None
