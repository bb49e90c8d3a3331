"""A string or a path that names an existing file is an input, since native code may read it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .callers import Caller, paths_in
from .context import current, unwatched
from .events import FILE, MENTIONED
from .reporting import Reporter


def mention(values: Iterable[Any]) -> None:
    """Just after a row or a batch: the files that these values name were among its inputs."""
    listeners = current()
    with unwatched():
        for text in paths_in(list(values)):
            if os.path.isfile(text):
                Reporter(listeners, Caller([], None, False)).read(text, FILE, MENTIONED)
