"""What libraries read and write where no audit event shows it, and how they hand out work.

Nothing here imports a library. Each function is given a module once the program has imported it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import datasets, fsspec, joblib, models, pyarrow, pydantic_settings, readers, sql, standard

_PARTS = datasets, fsspec, joblib, models, pyarrow, pydantic_settings, readers, sql, standard

ON_IMPORT: dict[str, Callable[[Any], None]] = {
    name: follow for part in _PARTS for name, follow in part.ON_IMPORT.items()
}
