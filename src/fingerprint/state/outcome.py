"""Watches one run of a call, and says whether a hit could leave the program as the run did."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from ..bytecode.places import Place
from ..bytecode.shapes import CONSTRUCTORS
from ..hashing.graph import Graph
from ..hashing.node import Node
from ..origins.libraries import library_of_namespace
from ..report import Refusal
from ..tables import once
from . import lru
from .basis import same_basis
from .draws import Draws
from .keyed import KeyedState
from .overlap import Interval
from .overlooked import table
from .proofs import Kind, cached_properties
from .survey import Survey
from .variables import Variable
from .writes import Edit, Writes


class Outcome:
    """A context manager around the run. Afterwards, `refusal` says why a hit could not."""

    def __init__(self, keyed: KeyedState, blind: Callable[[], list[Variable]]) -> None:
        self._keyed, self._blind = keyed, blind
        self._overlooked = dict(keyed.overlooked)
        self.draws = Draws()
        self.interval: Interval | None = None  # for the `Run` that the function is called in
        self.moved: list[str] = []  # global generators
        self.refusal: Refusal | None = None

    @once
    def writes(self) -> Writes:
        overlooked = {ident: variable for ident, (variable, _) in self._overlooked.items()}
        return Writes(self._keyed.survey, overlooked, self._blind())

    def __enter__(self) -> Outcome:
        if self._keyed.is_stateless:
            return self
        self._in_caches = self._keyed.found_in_caches
        self._cache_misses = {
            held: cache.cache_info().misses for cache, held, _ in self._keyed.caches
        }
        self.interval = Interval(self.writes.watched, lambda: self._keyed.ordinary).__enter__()
        with table.lock:
            self._unfilled = {
                i for i, (v, found) in self._overlooked.items() if found.is_as_first(v)
            }
            for _, overlooked in self._overlooked.values():
                overlooked.running += 1
                overlooked.started += 1
            for _, held, _ in self._keyed.caches:
                held.running += 1
        return self

    def __exit__(self, *exception: Any) -> None:
        try:
            self.look()
        except Exception as error:
            self.refusal = Refusal(f"its state can no longer be read ({error})")
        finally:
            if not self._keyed.is_stateless:
                self._leave()

    def _leave(self) -> None:
        with table.lock:
            for _, overlooked in self._overlooked.values():
                overlooked.running -= 1
            for _, held, _ in self._keyed.caches:
                held.running -= 1
        assert self.interval
        self.interval.__exit__()

    @property
    def wrote(self) -> bool:
        return bool(self.refusal) or (not self._keyed.is_stateless and self.writes.any())

    @property
    def changed_state(self) -> bool:
        return self.wrote or bool(self.moved)

    def look(self) -> None:
        """Judge what has happened so far."""
        self.moved = self.draws.moved()
        if self._keyed.is_stateless:
            return
        keyed, writes = self._keyed, self.writes
        after = keyed.again()
        if keyed.overlooked and not self._take_in_fills(after):
            after = keyed.again()
        for cache, held, node in keyed.caches:
            self._take_in_cache(cache, held, node, after)
        writes.compare(after, set(keyed.overlooked), keyed.again)
        if writes.any():
            Interval.writes_so_far += 1
            self.refusal = self.refusal or self._from_outside() or self._overlap()

    def _take_in_fills(self, after: Graph) -> bool:
        """False if a variable has turned out to be ordinary state."""
        keyed, all_fit = self._keyed, True
        withdrawals = []
        same = after.root.digest == keyed.graph.root.digest
        proofs = None if same else keyed.proofs_in(after)
        with table.lock:
            for ident, (variable, overlooked) in list(keyed.overlooked.items()):
                size = overlooked.size()
                fits = overlooked.take_in(variable, self._operators(variable, overlooked.kind))
                if fits and proofs is not None and overlooked.size() > size:
                    fits = ident in proofs and same_basis(overlooked.basis, proofs[ident].basis)
                if not fits:
                    all_fit = False
                    overlooked.disproved = True
                    del keyed.overlooked[ident]
                    withdrawals += overlooked.withdrawals
                    if overlooked.kind is Kind.MEMO or ident not in self._unfilled:
                        self.refusal = refusal_about(
                            f"it changes what {variable.name} holds",
                            keyed.survey.spelled(variable),
                        )
        for withdraw in withdrawals:
            withdraw()
        return all_fit

    def _take_in_cache(self, cache: Any, held: lru.Held, node: Node, after: Graph) -> None:
        name = lru.name_of(cache)
        names = {name, *(variable.name for variable in lru.variables_of(cache, self._keyed.survey))}
        has_run = cache.cache_info().misses != self._cache_misses[held]
        if has_run and all(other.digest != node.digest for other in after.subjects):
            held.has_state = True  # its values depend on when they were asked for
        found_before = self._in_caches.get(self._keyed.cache_names[held], "")
        mutations = self._keyed.prover.mutations
        fits = held.take_in(cache, node, mutations.operators_on(names, inside=1))
        steady = fits and held.look(cache, node) == found_before
        if not steady or any(reach.place.name in names for reach in mutations.changed):
            self.refusal = Refusal(f"it changes a value that the lru_cache of {name} holds")
            while held.withdrawals:
                held.withdrawals.pop()()

    def _operators(self, variable: Variable, kind: Kind) -> set[str]:
        if kind is Kind.WRITE_ONLY:  # its proof has not followed any value
            return set()
        inside = int(kind is Kind.MEMO)
        return self._keyed.prover.mutations.operators_on({variable.name}, inside)

    def _from_outside(self) -> Refusal | None:
        survey = self._keyed.survey
        assigned = (found.variable for found in self.writes.assignments.values() if found.node)
        foreign = [variable for variable in assigned if not _may_assign(variable, survey)]
        foreign += filter(None, (_only_read(edit, survey) for edit in self.writes.edits.values()))
        if not foreign:
            return None
        return refusal_about(f"{foreign[0].name} changed while it ran", survey.spelled(foreign[0]))

    def _overlap(self) -> Refusal | None:
        writes, survey = self.writes, self._keyed.survey
        written: set[Hashable] = {*writes.assignments, *writes.edits}
        rival: Any = self.interval and self.interval.rival_for(written)
        if rival is None:
            return None
        if rival in writes.edits:
            name, spelled = name_of(writes.edits[rival], survey)
        else:
            name, spelled = rival[1], survey.spelled(writes.assignments[rival].variable)
        return refusal_about(
            f"it changes {name} while other calls that use it are running", spelled
        )


def refusal_about(cause: str, name: str) -> Refusal:
    """`name` is the variable at fault as `ignore=` takes it, or empty if it cannot."""
    fix = f'If neither results nor later code depend on it, add ignore=["{name}"]'
    return Refusal(cause, fix if name else "")


def _variables_holding(edit: Edit, survey: Survey) -> list[Variable | None]:
    return [survey.variable_at.get(way) for way in survey.parents.get(edit.node, ())]


def name_of(edit: Edit, survey: Survey) -> tuple[str, str]:
    """The nearest variable or argument above an object, also as `ignore=` takes it."""
    node, passed = edit.node, set()
    while node not in passed and survey.parents.get(node):
        passed.add(node)
        parent, position = survey.parents[node][0]
        if variable := survey.variable_at.get((parent, position)):
            return variable.name, survey.spelled(variable)
        if parent is survey.graph.root:
            argument = parent.label(position)
            return argument, argument
        node = parent
    return "its state", ""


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
    holders = _variables_holding(edit, survey)
    if type(edit.target) not in (list, dict, set) or edit.target is not survey.subjects[edit.node]:
        return None
    for variable in holders:
        uses = variable and survey.uses(variable, exactly=True)
        if not uses or not all(place in shapes.looked_at for _, shapes, place in uses):
            return None
    return holders[0] if holders else None
