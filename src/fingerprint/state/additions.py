"""What a call adds to the counts and lists that its key overlooks, by their names."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterator

from ..tables import once
from . import accounts, tracing
from .accounts import Account, AdditionProbe, Amount
from .assigning import Assigning
from .hints import refusal_about
from .survey import Ident, Survey
from .ticks import Site, Ticks, sites_of
from .variables import Variable


class Additions:
    def __init__(self, survey: Survey, tallies: list[Variable], assigning: Assigning) -> None:
        self._survey, self._tallies, self._assigning = survey, tallies, assigning

    @once
    def _sites(self) -> list[Site]:
        return [site for variable in self._tallies for site in sites_of(variable, self._survey)]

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
        idents = Ticks(self._survey, self._assigning).repeated(self._sites) if self._tallies else ()
        return {name: v for name, v in self.by_name.items() if v.ident in idents} if idents else {}

    def probes(self) -> list[AdditionProbe]:
        tracing.follow_threads()
        return [
            AdditionProbe(site.shapes.code, site.statement.steps, site.variable.name)
            for site in self._sites
        ]

    def account(self, may_overlap: bool) -> Account:
        return Account(self.repeated.values(), may_overlap)

    def made(self, account: Account, overlooked: Container[Ident]) -> Iterator[tuple[str, Amount]]:
        """What a closed account holds. Raises `Refusal` if that is not known."""
        for name, variable in self.repeated.items():
            if variable.ident not in overlooked:  # it has turned out to be ordinary state
                continue
            if variable.ident in account.doubted:
                cause = f"other code changed {variable.name} while it was adding to that"
                raise refusal_about(cause, [self._survey.spelled(variable)], self._survey)
            if variable.ident in account.added:
                yield name, account.added[variable.ident]

    def fits(self, name: str, cls: type) -> bool:
        return name in self.by_name and accounts.can_add(self.by_name[name], cls)

    def repeat(self, name: str, amount: Amount) -> None:
        accounts.add(self.by_name[name], amount)
