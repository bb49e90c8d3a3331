"""What one unit of a step does beside its state, and what a reused unit must do again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol


class Tracker(Protocol):
    """Follows one kind of effect, between `__enter__` and `__exit__`.

    `begin` and `end` are called in the unit's own thread or task, right around its function. Other
    units may run meanwhile, with this tracker or with another. Between units, other code may run,
    such as a stream's consumer, and nothing that it does belongs to any unit.

    A record is stored data: picklable, small, and of use in another process.
    """

    def __enter__(self) -> Any: ...

    def __exit__(self, *exception: Any) -> None: ...

    def begin(self) -> Any:
        """A token for `end`."""

    def end(self, token: Any) -> Any:
        """The unit's record, or None if it had no effect. Raises `Refusal` if that is unknown.

        It is also called if the function has raised.
        """

    def fits(self, records: Sequence[Any]) -> bool:
        """Whether the units with these records may be reused now, one after another."""

    def repeat(self, record: Any) -> None: ...

    def is_incidental(self, record: Any) -> bool:
        """Whether it fits anywhere and shapes no value, like the draw that times a retry."""
