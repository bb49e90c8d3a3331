"""Pickles results so that large arrays are not copied, and datasets become Arrow files."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Protocol

from ..cache.results import stored_array, stored_dataset
from ..hashing.scalars import NUMBERS
from .buffers import Buffers
from .pickler import Pickler, Reference, Referring, Unpickler


class Writer(Protocol):
    def write(self, data: Any) -> None: ...

    def end_section(self) -> None: ...


class Files(Protocol):
    """Puts parts of a result in files of their own, and returns what finds them again."""

    def dataset(self, dataset: Any) -> Any: ...

    def array(self, array: Any) -> str | None:
        """None if it is to stay in the pickle."""


def dump(
    result: Any, writer: Writer, files: Files, reference: Reference | None = None
) -> list[FunctionType]:
    """Write the pickle as one section, and each large buffer as another.

    Returns the functions that were pickled by value. Raises `Refusal` if the result would not
    come back as it is.
    """
    if type(result) in NUMBERS:  # these need no pickler of our own
        writer.write(pickle.dumps(result, 5))
        writer.end_section()
        return []
    pickler: _Pickler
    if reference:
        pickler = _Referrer(writer, files)
        pickler.reference = reference
    else:
        pickler = _Pickler(writer, files)
    pickler.dump(result)
    pickler.check(result, reference)
    writer.end_section()
    for buffer in pickler.buffers.taken:
        for piece in pickler.buffers.pieces_of(buffer):
            writer.write(piece)
        writer.end_section()
    return pickler.by_value


def load(
    data: bytes,
    buffers: list[bytearray],
    find: Callable[[str, str], Any],
    persistent_load: Any = None,
) -> Any:
    """`find` may supply what the pickle names, by module and name. It returns None otherwise."""
    unpickler = _Unpickler(io.BytesIO(data), buffers=buffers)
    unpickler.find, unpickler.resolve = find, persistent_load
    return unpickler.load()


class _Unpickler(Unpickler):
    find: Callable[[str, str], Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.find(module, name) or super().find_class(module, name)


class _Pickler(Pickler):
    def __init__(self, writer: Writer, files: Files) -> None:
        self.buffers, self._files = Buffers(), files
        super().__init__(writer, self.buffers.in_band)

    def reduce_array(self, obj: Any, library: str) -> Any:
        if library == "numpy":
            from . import numpy

            if name := self._files.array(obj):
                return stored_array, (name,)
            return numpy.reduce(obj, self.buffers)
        if library == "datasets":
            if type(obj) is not sys.modules[library].Dataset:
                return NotImplemented
            return stored_dataset, (self._files.dataset(obj),)
        return super().reduce_array(obj, library)


class _Referrer(Referring, _Pickler):
    pass
