"""What each unit of a step adds to the counts and lists that its key overlooks.

A record is a tuple of pairs: a variable's name, and an int, a float or another amount `_pickled`.
None is for a change that is no addition, which only a link can repeat. A pair with an empty name
says that an old entry served the unit, and added nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from ..pickling import values
from ..report import Refusal
from . import caveats, contributions, tracing
from .anchors import found_in
from .contributions import Amount, Contribution
from .hints import refusal_about
from .keyed import KeyedState, stepping
from .secrets import pickled

_CONTAINERS = {"list": list, "dict": dict}
_AS_THEY_ARE = (int, float, type(None))
# By id, a reference for each object of the caller's that the unit was given.
Items = Callable[[], Mapping[int, list[Any]]]


class UnitAdditions:
    """`concurrent` says that units overlap, as tasks or in threads."""

    def __init__(self, keyed: KeyedState, concurrent: bool) -> None:
        self._keyed, self._concurrent = keyed, concurrent
        self._additions = keyed.additions
        # Of the variables whose additions a reused unit must repeat.
        self.names = list(self._additions.repeated)
        self._environment = keyed.secrets.environment() if self.names else {}
        self._stack = contextlib.ExitStack()
        self._step: tuple[tracing.Follower, ...] = ()

    def __enter__(self) -> UnitAdditions:
        stepping.append(self._keyed)
        self._stack.callback(stepping.remove, self._keyed)
        if self.names:
            self._step = tracing.followers()
            self._stack.enter_context(tracing.probing(self._additions.probes()))
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.close()

    def begin(self) -> tuple[Contribution, contextlib.ExitStack] | None:
        if not self.names:
            return None
        stack = self._in_the_step()
        return stack.enter_context(self._additions.contribution(self._concurrent)), stack

    def end(
        self, token: tuple[Contribution, contextlib.ExitStack] | None, items: Items = dict
    ) -> Any:
        if token is None:
            return None
        contribution, stack = token
        stack.close()
        record = [
            (name, amount if type(amount) in _AS_THEY_ARE else self._pickled(name, amount, items))
            for name, amount in self._additions.made(contribution)
        ]
        if contribution.is_short:
            record.append(("", 0))
        return tuple(record) or None

    def fits(self, records: Sequence[Any], covered: Container[str] = ()) -> bool:
        """`covered` are what the units' link writes. Raises `Refusal` if only a link would do."""
        pairs = (pair for record in records if record for pair in record)
        return all(self._fits(name, amount) for name, amount in pairs if name not in covered)

    def repeat(
        self,
        record: Any,
        covered: Container[str] = (),
        item_at: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        def resolve(to: Any) -> Any:
            return item_at(to) if item_at and type(to) is list else self._keyed.secrets.resolve(to)

        with self._in_the_step():
            for name, amount in record:
                if name in covered:
                    continue
                if not name:
                    self.served_without()
                elif type(amount) is tuple:
                    self._additions.repeat(name, values.loads(amount[1], resolve))
                else:
                    self._additions.repeat(name, amount)

    def is_incidental(self, record: Any) -> bool:
        return False

    def served_without(self) -> None:
        """A unit of an earlier release is reused. This warns once, and marks the step's result."""
        if self.names:
            with self._in_the_step():
                contributions.note_shortfall()
            caveats.warn_of_shortfall(self._keyed.name, self._keyed.function, self.names)

    def _in_the_step(self) -> contextlib.ExitStack:
        """The step's own call gets the additions too, also from a thread that it does not know."""
        stack, here = contextlib.ExitStack(), tracing.followers()
        if missing := tuple([follower for follower in self._step if follower not in here]):
            stack.enter_context(tracing.following(missing + here))
        return stack

    def _pickled(
        self, name: str, amount: Amount, items: Items
    ) -> tuple[str, bytes, tuple[str, ...]]:
        """At once, since later units may change the items. Its class, its bytes and references."""
        texts, own = self._keyed.secrets.references(amount), items()
        references: dict[int, Any] = {i: own[i] for i in found_in(amount, own)} if own else {}
        references |= texts
        reference = (lambda obj: references.get(id(obj))) if references else None
        try:
            data = pickled(amount, reference, self._environment, lambda: name)
        except Refusal as refusal:
            survey = self._keyed.survey
            spelled = survey.spelled(self._additions.by_name[name])
            raise refusal_about(refusal.cause, [spelled], survey) from None
        return type(amount).__name__, data, tuple(texts.values())

    def _fits(self, name: str, amount: Any) -> bool:
        if amount is None and name in self._additions.by_name:
            raise self._additions.inexact(name)
        if type(amount) is not tuple:
            return not name or self._additions.fits(name, type(amount))
        cls, _, references = amount
        has_texts = all(map(self._keyed.secrets.has, references))
        return has_texts and self._additions.fits(name, _CONTAINERS.get(cls, float))
