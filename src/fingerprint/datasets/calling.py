"""Calls the function on a row or a batch, and turns what it gives into bytes and back.

The library is always asked for indices and a rank, so `given` is the row, the batch or the input
columns, and the function gets the other two only if it asked for them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from . import outputs, rowwise
from .options import Recipe
from .outputs import NOTHING


class Caller:
    def __init__(self, recipe: Recipe) -> None:
        options = recipe.options
        self._function, self._keywords = recipe.function, options["fn_kwargs"] or {}
        self._with_indices, self._with_rank = options["with_indices"], options["with_rank"]
        self._filters, self._batched = recipe.step == "filter", options["batched"]
        capturer = outputs.Capturer(recipe.features, recipe.columns("remove_columns"))
        self._capture, self._dumps = capturer.capture, capturer.dumps
        # `call` and `encode` for one row, with nothing left to decide. These run millions of times.
        self.encode_row = _passes if self._filters else capturer.row_bytes
        self.call_row = None
        if not (self._with_indices or self._with_rank):
            self.call_row = functools.partial(self._function, **self._keywords)
        self._rowwise = recipe.rowwise

    def call(self, given: Sequence[Any], indices: Any, rank: int | None) -> Any:
        if self._with_indices:
            given = [*given, indices]
        if self._with_rank:
            given = [*given, rank]
        return self._function(*given, **self._keywords)

    def plain(self, result: Any, indices: Any) -> Any:
        """A result that can be read twice: once for the store, and once by the library."""
        if not self._filters:
            return result
        return outputs.mask_of(result, len(indices)) if self._batched else bool(result)

    def encode(self, given: Sequence[Any], indices: Any, result: Any) -> list[bytes]:
        """The bytes for each unit of a `plain` result."""
        if self._filters:
            if not self._rowwise:
                return [bytes(result if self._batched else [result])]
            if len(result) != len(indices):
                raise rowwise.NotRowwiseError("it did not give one answer for each row")
            return [bytes([passed]) for passed in result]
        if result is None:
            return [NOTHING] * (len(indices) if self._rowwise else 1)
        output = self._capture(given[0], result)
        if self._rowwise:
            return list(map(self._dumps, rowwise.split(output, len(indices))))
        return [self._dumps(output)]

    def decode(self, given: Sequence[Any], units: list[bytes]) -> Any:
        if self._filters:
            mask = list(map(bool, b"".join(units)))
            return mask if self._batched else mask[0]
        if not any(units):
            return None
        if not all(units):
            raise rowwise.NotRowwiseError("it returned None for some rows")
        parts = list(map(outputs.loads, units))
        output = rowwise.join(parts, given[0]) if self._rowwise else parts[0]
        return outputs.restore(given[0], output)


def _passes(row: Any, result: Any) -> bytes:
    return b"\1" if result else b"\0"


def why_not_kept(name: str, error: Exception) -> str:
    if isinstance(error, rowwise.NotRowwiseError):
        return f"not reusing the rows of {name}: {error}; remove rowwise=True"
    cause = str(error) or type(error).__name__
    return f"not reusing the rows of {name}: its result cannot be pickled ({cause})"
