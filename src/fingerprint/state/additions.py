"""What a call adds to the counts and lists that its key overlooks, by their names."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from ..hashing.node import Node
from ..report import Refusal
from ..tables import once
from . import adding_fills, contributions, tracing
from .assigning import Assigning
from .contributions import AdditionProbe, Amount, Contribution
from .hints import refusal_about
from .survey import Survey
from .ticks import Adder, Ticks, adders_of
from .variables import Variable
from .writes import Writes


class Additions:
    def __init__(self, survey: Survey, tallies: list[Variable], assigning: Assigning) -> None:
        self._survey, self._tallies, self._assigning = survey, tallies, assigning

    @once
    def _adders(self) -> list[Adder]:
        return [adder for variable in self._tallies for adder in adders_of(variable, self._survey)]

    @once
    def _ticks(self) -> Ticks:
        return Ticks(self._survey, self._assigning)

    @once
    def _beyond_ticks(self) -> list[Adder]:
        return [adder for adder in self._adders if not self._ticks.is_tick(adder)]

    @once
    def by_name(self) -> dict[str, Variable]:
        """Namesakes are numbered in the order of the walk. A list with two names has the first."""
        tallies = {variable.ident: variable for variable in self._tallies}
        in_order = {v.ident: v for _, _, v in self._survey.held if v.ident in tallies} | tallies
        found, counts, containers = {}, collections.Counter[str](), set()
        for variable in in_order.values():
            value = variable.seen()
            if issubclass(type(value), (list, dict)):
                if id(value) in containers:
                    continue
                containers.add(id(value))
            name = self._survey.spelled(variable) or variable.name
            counts[name] += 1
            found[name if counts[name] == 1 else f"{name} ({counts[name]})"] = variable
        return found

    @once
    def repeated(self) -> dict[str, Variable]:
        """Those to which a hit adds. There are none if the call only keeps a log."""
        idents = self._ticks.repeated(self._adders)
        return {name: v for name, v in self.by_name.items() if v.ident in idents} if idents else {}

    def are_made_by_filling(self, memo: Variable) -> bool:
        adders = self._beyond_ticks
        return bool(adders) and adding_fills.added_by_memo(memo, adders, self._survey)

    def against_cache(self, name: str, node: Node) -> Refusal | None:
        """Only running its function fills an `lru_cache`, so that cannot be ordinary state."""
        found = adding_fills.added_below([node], self._beyond_ticks, self._survey)
        if not found:
            return None
        cause = f"{name} adds to {found[0].name} only when its lru_cache misses"
        return refusal_about(cause, map(self._survey.spelled, found), self._survey)

    def probes(self) -> list[AdditionProbe]:
        tracing.follow_threads()
        return [
            AdditionProbe(adder.shapes.code, adder.statement.steps, adder.variable.name)
            for adder in self._adders
        ]

    def contribution(self, may_overlap: bool) -> Contribution:
        return Contribution(self.repeated.values(), may_overlap)

    def made(self, contribution: Contribution) -> Iterator[tuple[str, Amount | None]]:
        """What a call or unit has added, or None for a change that is no addition.

        Raises `Refusal` if it is not known who made a change.
        """
        for name, variable in self.repeated.items():
            if variable.ident in contribution.inexact:
                yield name, None
            elif variable.ident in contribution.doubted:
                cause = f"other code changed {variable.name} while it was adding to that"
                raise refusal_about(cause, [self._survey.spelled(variable)], self._survey)
            elif variable.ident in contribution.added:
                yield name, contribution.added[variable.ident]

    def inexact(self, name: str) -> Refusal:
        variable = self.by_name[name]
        cause = f"what it adds to {variable.name} cannot be told from the total"
        return refusal_about(cause, [self._survey.spelled(variable)], self._survey)

    def written_by(self, writes: Writes) -> list[str]:
        """Those that have turned out to be ordinary state, or that another name leads to."""
        return [
            name
            for name, variable in self.by_name.items()
            if variable.ident in writes.assignments or id(variable.seen()) in writes.edits
        ]

    def fits(self, name: str, cls: type) -> bool:
        return name in self.by_name and contributions.can_add(self.by_name[name], cls)

    def repeat(self, name: str, amount: Amount) -> None:
        contributions.add(self.by_name[name], amount)
