"""Pickles results so that large arrays are not copied, and datasets become Arrow files."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, Protocol

from ..cache.results import stored_dataset
from ..hashing.scalars import NUMBERS
from .buffers import Buffers


class Writer(Protocol):
    def write(self, data: Any) -> None: ...

    def end_section(self) -> None: ...


def dump(
    result: Any,
    writer: Writer,
    save_dataset: Callable[[Any], Any],
    persistent_id: Callable[[Any], Any] | None = None,
) -> None:
    """Write the pickle as one section, and each large buffer as another."""
    if type(result) in NUMBERS:  # these need no pickler of our own
        writer.write(pickle.dumps(result, 5))
        writer.end_section()
        return
    pickler_class = _Referrer if persistent_id else _Pickler
    pickler = pickler_class(writer, save_dataset)
    pickler.refer = persistent_id
    pickler.dump(result)
    writer.end_section()
    for buffer in pickler.buffers.taken:
        for piece in pickler.buffers.pieces_of(buffer):
            writer.write(piece)
        writer.end_section()


def load(
    data: bytes,
    buffers: list[bytearray],
    find: Callable[[str, str], Any],
    persistent_load: Callable[[Any], Any] | None = None,
) -> Any:
    """`find` may supply what the pickle names, by module and name. It returns None otherwise."""
    unpickler = _Unpickler(io.BytesIO(data), buffers=buffers)
    unpickler.find, unpickler.resolve = find, persistent_load
    return unpickler.load()


class _Unpickler(pickle.Unpickler):
    find: Callable[[str, str], Any]
    resolve: Any

    def find_class(self, module: str, name: str) -> Any:
        return self.find(module, name) or super().find_class(module, name)

    def persistent_load(self, reference: Any) -> Any:
        return self.resolve(reference)


class _Pickler(pickle.Pickler):
    refer: Any

    def __init__(self, writer: Writer, save_dataset: Callable[[Any], Any]) -> None:
        self.buffers, self.save_dataset = Buffers(), save_dataset
        super().__init__(writer, 5, buffer_callback=self.buffers.in_band)

    def reducer_override(self, obj: Any) -> Any:
        package = str(type(obj).__module__).partition(".")[0]
        if package == "numpy":
            from . import numpy

            return numpy.reduce(obj, self.buffers)
        if package == "torch":
            from . import torch

            return torch.reduce(obj)
        if package == "datasets" and type(obj) is sys.modules["datasets"].Dataset:
            return stored_dataset, (self.save_dataset(obj),)
        return NotImplemented


class _Referrer(_Pickler):
    """Apart from its base, since the pickler calls this method for every object."""

    def persistent_id(self, obj: Any) -> Any:
        return self.refer(obj)
