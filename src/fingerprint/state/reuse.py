"""Keeps a function's part of its key, and what is known of its state, from one call to the next."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..hashing.parts import Part, is_worth_keeping, part_for
from ..rules.code.witness import Witness
from .keyed import WITH_FILES, KeyedState
from .overlooked import table
from .variables import Variable, variables

_LONGEST_PAUSE = 256


class Earlier(NamedTuple):
    """From earlier calls. It may have moved since, so its part is checked at each use."""

    part: Part
    variables: list[Variable]
    state: KeyedState | None = None  # of the calls that pass only scalars


class Reuse:
    """For one function. It needs no lock, since a race can only cost a walk."""

    def __init__(self) -> None:
        self._earlier: Earlier | None = None
        # A function that changes with each call would pay for a new part each time.
        self._pause = self._wait = 0

    def __reduce__(self) -> Any:
        return Reuse, ()

    def offer(self) -> Earlier | None:
        """None if a key may overlook one of its variables, and so must edit the part."""
        earlier = self._earlier
        if earlier and table.by_id and any(map(table.find, earlier.variables)):
            return None
        return earlier

    def learn(self, function: Any, state: KeyedState) -> None:
        """From a call whose first slot is `function`."""
        graph, earlier = state.graph, self._earlier
        if earlier and graph.part is earlier.part:
            self._pause = self._wait = 0
            if state.is_shared and state is not earlier.state:
                self._earlier = earlier._replace(state=state)
            return
        self._earlier = None
        if state.overlooked:  # a walk without the editor would read all that has been loaded
            return
        if self._wait > 0:
            self._wait -= 1
            return
        self._wait, self._pause = self._pause, min(2 * self._pause + 1, _LONGEST_PAUSE)
        if is_worth_keeping(graph.root.values[0], graph.subjects):
            if part := part_for(function, WITH_FILES, Witness()):
                subjects = part.walk.subjects.items()
                held = [found for each in subjects for _, found in variables(*each)]
                self._earlier = Earlier(part, held)
