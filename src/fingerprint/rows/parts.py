"""Finished units, and all else that a recorder sends to its step."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..inputs import Record
from ..report import Refusal

# Among a billion rows, two share 96 bits with a chance of one in a hundred billion.
DIGEST = np.dtype([("high", "<u8"), ("low", "<u4")])
ADDED, DRAWN = "added", "drawn"
Effects = dict[str, Any]  # the record of each tracker that has one


@dataclasses.dataclass(eq=False)
class Part:
    """Units that finished between two checks of the state. Its fields are stored data.

    Its dicts go by a unit's place in the part.
    """

    count: int
    created: float
    seconds: float = 0.0
    shared: list[Record] = dataclasses.field(default_factory=list)  # what all its units rest on
    inputs: dict[int, tuple[Record, ...]] = dataclasses.field(default_factory=dict)
    effects: dict[int, Effects] = dataclasses.field(default_factory=dict)
    # The sizes of batches whose rows serve only together, since the effects belong to them all.
    groups: dict[int, int] = dataclasses.field(default_factory=dict)
    # For a link of a chain: the key of the state before it, and what it wrote.
    start: str = ""
    state: dict[str, Any] = dataclasses.field(default_factory=dict)
    writes: bytes = b""
    vouched: bool = False  # it serves only with `stateless=True`
    refused: bool = False  # it has no outputs, and hides the earlier ones of its units
    lacks_additions: bool = False  # it is from release 0.2

    @property
    def is_free(self) -> bool:
        """Whether its units left the state as the step found it."""
        return not (self.start or self.vouched or self.refused)

    @property
    def stands_alone(self) -> bool:
        """Whether each of its units can be planned with no look at inputs or at its neighbours."""
        return not (self.start or self.groups or self.shared or self.inputs)

    def records(self, first: int, count: int) -> list[Record]:
        own = (self.inputs.get(n, ()) for n in range(first, first + count)) if self.inputs else ()
        return [*self.shared, *(record for records in own for record in records)]

    def absorb(self, later: Part) -> bool:
        """Take in the next part, if one can stand for both."""
        kinds = {(p.start, p.vouched, p.refused, p.lacks_additions) for p in (self, later)}
        if len(kinds) > 1 or self.start or self.shared != later.shared:
            return False
        for name in ("inputs", "effects", "groups"):
            moved = {self.count + n: value for n, value in getattr(later, name).items()}
            getattr(self, name).update(moved)
        self.count += later.count
        self.seconds += later.seconds
        return True


class Finished(NamedTuple):
    part: Part
    units: list[int]
    names: list[Any]
    outputs: list[bytes]


class Unstored(NamedTuple):
    """A unit that must not be stored, and must not be computed again in this run either."""

    unit: int
    output: bytes
    effects: Effects | None  # None if they are unknown, and then it cannot be reused


class Remark(NamedTuple):
    text: str
    is_warning: bool = True
    is_about_order: bool = False


@dataclasses.dataclass
class Report:
    """What a recorder has seen, once it has ended."""

    records: list[Record] = dataclasses.field(default_factory=list)
    refusal: Refusal | None = None  # what stands against storing a result of these units
    computed: int = 0  # rows
    refused: int = 0  # how many rows `keep=` has refused
    interrupted: bool = False  # some unit went on after a cancellation or Ctrl-C
    has_state: bool = False
    draws: list[Any] = dataclasses.field(default_factory=list)  # some records of unseeded ones
    has_lost_outputs: bool = False  # some could not be encoded

    def add(self, other: Report) -> None:
        self.records += other.records
        self.draws += other.draws
        self.refusal = self.refusal or other.refusal
        self.computed += other.computed
        self.refused += other.refused
        for name in ("interrupted", "has_state", "has_lost_outputs"):
            setattr(self, name, getattr(self, name) or getattr(other, name))

    @property
    def is_whole(self) -> bool:
        """Whether a result of these units may stand for running them."""
        return not (self.refused or self.interrupted)


Message = Finished | Unstored | Remark | Report
Send = Callable[[Message], None]
