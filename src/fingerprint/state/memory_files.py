"""What happened to a `BytesIO` or a `StringIO`, as a write that can be done to an equal one."""

from __future__ import annotations

import io
from typing import Any

CLASSES = (io.BytesIO, io.StringIO)
# How much of the old content is kept, what follows that, and the position.
Write = tuple[int, Any, int]


def _base_of(file: Any) -> Any:
    return next(base for base in CLASSES if issubclass(type(file), base))


def state(file: Any) -> tuple[Any, int]:
    """Raises `ValueError` if it is closed."""
    base = _base_of(file)
    return base.getvalue(file), base.tell(file)


def difference(old: tuple[Any, int], file: Any) -> Write | None:
    content, position = new = state(file)
    kept = len(old[0]) if content.startswith(old[0]) else 0
    return None if new == old else (kept, content[kept:], position)


def apply(file: Any, write: Write) -> None:
    base, (kept, rest, position) = _base_of(file), write
    content = base.getvalue(file)
    if rest or kept != len(content):  # `write` would translate its line ends a second time
        settings = base.__getstate__(file)[1:-2]
        base.__setstate__(file, (content[:kept] + rest, *settings, position, None))
    base.seek(file, position)
