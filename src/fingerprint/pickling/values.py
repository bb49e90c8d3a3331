"""Values that are pickled in one piece of bytes: the outputs of rows, and a chain's writes."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any


def dumps(value: Any, reference: Callable[[Any], Any] | None = None) -> bytes:
    """`reference` is a pickler's `persistent_id`. Without one, `pickle.loads` reads the result.

    Raises if the value cannot be pickled, and `Refusal` if it would not come back as it is.
    """

    class Referrer(_Pickler):
        def persistent_id(self, obj: Any) -> Any:
            return reference and reference(obj)

    file = io.BytesIO()
    (Referrer if reference else _Pickler)(file, 5).dump(value)
    return file.getvalue()


def loads(data: bytes, resolve: Callable[[Any], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return resolve(reference)

    return Unpickler(io.BytesIO(data)).load()


class _Pickler(pickle.Pickler):
    """Arrow and torch would pickle all the memory that a slice is cut from."""

    def reducer_override(self, obj: Any) -> Any:
        arrow = sys.modules.get("pyarrow")
        if arrow and isinstance(obj, arrow.Array):
            return arrow.concat_arrays([obj]).__reduce__()
        torch = sys.modules.get("torch")
        if torch and isinstance(obj, torch.Tensor):
            return obj.detach().cpu().clone().__reduce_ex__(5)
        return NotImplemented
