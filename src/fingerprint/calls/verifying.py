"""`FINGERPRINT_VERIFY`: computes a share of the hits again, and compares."""

from __future__ import annotations

import random
from typing import Any

from ..explain.diff import diff
from ..explain.result import render
from ..explain.snapshot import Snapshot, from_graph
from ..hashing.errors import UnhashableError
from ..hashing.graph import build
from ..report import log, warn

_dice = random.SystemRandom()  # the program's own generators must not move, nor choose


def is_chosen(share: float) -> bool:
    return _dice.random() < share


class Check:
    """A stored result, read before the function runs again and may change what it refers to."""

    def __init__(self, name: str, stored: Any) -> None:
        self._name = name
        self._stored = self._read(stored)

    def _read(self, result: Any) -> Snapshot | None:
        try:
            return from_graph(build(result, ordered=True, name="result"), to_save=False)
        except UnhashableError as error:
            log.info("cannot verify the result of %s: %s", self._name, error)
            return None

    def agrees(self, result: Any) -> bool:
        """Warns if it does not."""
        if self._stored is None:
            return True
        computed = self._read(result)
        if computed is None:
            return True
        difference = diff(self._stored, computed)
        if difference:
            warn(
                f"the stored result of {self._name} differs from what it returns now; using the "
                f"new one. It is random, or depends on something that the cache cannot see:\n"
                f"{render(difference)}"
            )
        return not difference
