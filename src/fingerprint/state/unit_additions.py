"""What each unit of a step adds to the counts and lists that its key overlooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .keyed import KeyedState


class UnitAdditions:
    """A `Tracker`. `concurrent` says that units overlap, as tasks or in threads."""

    def __init__(self, keyed: KeyedState, concurrent: bool) -> None:
        self.names: list[str] = []  # of the variables whose additions a reused unit must repeat

    def __enter__(self) -> UnitAdditions:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

    def begin(self) -> Any:
        return None

    def end(self, token: Any) -> Any:
        return None

    def fits(self, records: Sequence[Any]) -> bool:
        return False

    def repeat(self, record: Any) -> None:
        raise NotImplementedError

    def is_incidental(self, record: Any) -> bool:
        return False
