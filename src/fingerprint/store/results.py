"""Pickles results so that large arrays are not copied, and datasets become Arrow files."""

from __future__ import annotations

import io
import operator
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ..cache.results import stored_dataset
from ..rules.data.windows import windows
from .entry import Writer

_SMALLEST_BUFFER = 1 << 16


def dump(
    result: Any,
    writer: Writer,
    save_dataset: Callable[[Any], Any],
    persistent_id: Callable[[Any], Any] | None = None,
) -> None:
    """Write the pickle as one section, and each large buffer as another."""
    pickler = (_Referrer if persistent_id else _Pickler)(writer, save_dataset)
    pickler.refer = persistent_id
    pickler.dump(result)
    writer.end_section()
    for buffer in pickler.buffers.taken:
        for piece in pickler.buffers.pieces.get(id(buffer), (None, [buffer.raw()]))[1]:
            writer.write(piece)
        writer.end_section()


def load(
    data: bytearray,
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


class _Buffers:
    def __init__(self) -> None:
        self.taken: list[pickle.PickleBuffer] = []
        self.pieces: dict[int, tuple[Any, Iterable[Any]]] = {}

    def in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if id(buffer) not in self.pieces and buffer.raw().nbytes < _SMALLEST_BUFFER:
            return True
        self.taken.append(buffer)
        return False

    def placeholder(self, pieces: Iterable[Any]) -> pickle.PickleBuffer:
        """A buffer whose bytes are produced a piece at a time, as they are written."""
        buffer = pickle.PickleBuffer(bytearray())
        self.pieces[id(buffer)] = buffer, pieces
        return buffer


class _Pickler(pickle.Pickler):
    refer: Any

    def __init__(self, writer: Writer, save_dataset: Callable[[Any], Any]) -> None:
        self.buffers, self.save_dataset = _Buffers(), save_dataset
        super().__init__(writer, 5, buffer_callback=self.buffers.in_band)

    def reducer_override(self, obj: Any) -> Any:
        package = str(type(obj).__module__).partition(".")[0]
        if package == "numpy":
            return self._array(obj, sys.modules["numpy"])
        if package == "torch":
            return self._tensor(obj, sys.modules["torch"])
        if package == "datasets" and type(obj) is sys.modules["datasets"].Dataset:
            return stored_dataset, (self.save_dataset(obj),)
        return NotImplemented

    def _array(self, array: Any, np: Any) -> Any:
        """numpy's own pickling copies arrays that are strided, mapped or hold dates."""
        if type(array) not in (np.ndarray, np.memmap) or array.nbytes < _SMALLEST_BUFFER:
            return NotImplemented
        if array.dtype.hasobject:
            return NotImplemented
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        rows = np.asarray(array.T if order == "F" else array)
        pieces = (
            np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
            for piece in windows(rows, array.itemsize)
        )
        buffer = self.buffers.placeholder(pieces)
        return np.ndarray, (array.shape, array.dtype, buffer, 0, None, order)

    def _tensor(self, tensor: Any, torch: Any) -> Any:
        """torch's own pickling copies a tensor's whole storage."""
        if type(tensor) is not torch.Tensor or tensor.requires_grad or vars(tensor):
            return NotImplemented
        try:
            if tensor.dtype == torch.bfloat16 and tensor.is_cpu:  # numpy has no such type
                return operator.methodcaller("view", tensor.dtype), (tensor.view(torch.int16),)
            array = tensor.numpy()
        except (TypeError, RuntimeError):  # sparse, quantized or on another device
            return NotImplemented
        return (torch.from_numpy, (array,)) if array.nbytes >= _SMALLEST_BUFFER else NotImplemented


class _Referrer(_Pickler):
    """Apart from its base, since the pickler calls this method for every object."""

    def persistent_id(self, obj: Any) -> Any:
        return self.refer(obj)
