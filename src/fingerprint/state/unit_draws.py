"""What each unit of a step draws from the global random generators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .draws import Draws
from .keyed import KeyedState


class UnitDraws:
    """A `Tracker`. `concurrent` says that units overlap, as tasks or in threads."""

    def __init__(self, keyed: KeyedState, concurrent: bool) -> None:
        pass

    def __enter__(self) -> UnitDraws:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

    def begin(self) -> Any:
        return Draws()

    def end(self, token: Any) -> Any:
        return token.moved() or None

    def fits(self, records: Sequence[Any]) -> bool:
        return False

    def repeat(self, record: Any) -> None:
        raise NotImplementedError

    def is_incidental(self, record: Any) -> bool:
        return False
