"""What a call adds to the counts and lists that its key overlooks, by their names."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterator

from ..tables import once
from . import contributions, tracing
from .assigning import Assigning
from .contributions import AdditionProbe, Amount, Contribution
from .hints import refusal_about
from .survey import Ident, Survey
from .ticks import Adder, Ticks, adders_of
from .variables import Variable


class Additions:
    def __init__(self, survey: Survey, tallies: list[Variable], assigning: Assigning) -> None:
        self._survey, self._tallies, self._assigning = survey, tallies, assigning

    @once
    def _adders(self) -> list[Adder]:
        return [adder for variable in self._tallies for adder in adders_of(variable, self._survey)]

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
        idents = Ticks(self._survey, self._assigning).repeated(self._adders)
        return {name: v for name, v in self.by_name.items() if v.ident in idents} if idents else {}

    def probes(self) -> list[AdditionProbe]:
        tracing.follow_threads()
        return [
            AdditionProbe(adder.shapes.code, adder.statement.steps, adder.variable.name)
            for adder in self._adders
        ]

    def contribution(self, may_overlap: bool) -> Contribution:
        return Contribution(self.repeated.values(), may_overlap)

    def made(
        self, contribution: Contribution, overlooked: Container[Ident]
    ) -> Iterator[tuple[str, Amount]]:
        """What a call or unit has added. Raises `Refusal` if that is not known."""
        for name, variable in self.repeated.items():
            if variable.ident not in overlooked:  # it has turned out to be ordinary state
                continue
            if variable.ident in contribution.doubted:
                cause = f"other code changed {variable.name} while it was adding to that"
                raise refusal_about(cause, [self._survey.spelled(variable)], self._survey)
            if variable.ident in contribution.added:
                yield name, contribution.added[variable.ident]

    def fits(self, name: str, cls: type) -> bool:
        return name in self.by_name and contributions.can_add(self.by_name[name], cls)

    def repeat(self, name: str, amount: Amount) -> None:
        contributions.add(self.by_name[name], amount)
