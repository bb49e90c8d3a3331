"""numpy arrays, scalars, types and functions."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.scalars import encode
from ...hashing.stream import Stream
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..builtin.columns import digest_columns
from ..code.methods import compiled
from ..instances import described, instance, with_attributes
from ..reading import instance_dict, required, state_of
from .windows import refuse_vast_view, windows

_PUBLIC = frozenset({".dtype", ".shape"})
_RUN = 1 << 14
_LONG_STRING = 4096
_LAYOUT = {"strides": lambda array: array.strides}
# x86 stores its 80-bit floats in 12 or 16 bytes, and leaves the rest as it finds it.
_PADDED_LONG_DOUBLE = np.finfo(np.longdouble).nmant == 63


@rule(np.ndarray)
def array(value: Any, scope: Scope) -> Any:
    if type(value) in (np.ndarray, np.memmap):
        return array_node(value, hides=_LAYOUT)
    return with_attributes(value, (), array_node(value))


def array_node(value: Any, **fields: Any) -> Node:
    value = np.ndarray.view(value, np.ndarray)
    parts = {".dtype": dtype_value(value.dtype), ".shape": str(value.shape), "": contents(value)}
    return labelled(kinds.ARRAY, parts, public=_PUBLIC, name="array", **fields)


def contents(value: Any) -> Any:
    """What stands for the elements of a plain array, in row-major order."""
    dtype = value.dtype
    refuse_vast_view(value.shape, value.strides, dtype.itemsize)
    if dtype.names:  # by field, which leaves out the padding
        return labelled("fields", {name: contents(value[name]) for name in dtype.names}, keyed=True)
    if dtype.kind == "O":
        return _objects(value)
    stream = Stream()
    if dtype.kind == "T":  # strings of any length, which the array only points to
        for piece in windows(value, _LONG_STRING):
            items = piece.ravel().tolist()
            stream.write(encode([item if type(item) is str else None for item in items]))
    elif dtype.hasobject:
        raise UnhashableError(f"an array of {dtype} holds references that cannot be followed")
    elif value.nbytes:
        padded = _PADDED_LONG_DOUBLE and dtype.char in "gG" and dtype.isnative
        whole = value.flags.c_contiguous and not padded
        pieces = [value] if whole else windows(value, dtype.itemsize)
        for piece in pieces:
            raw = np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
            if padded:
                raw = raw.reshape(-1, np.dtype(np.longdouble).itemsize)[:, :10].copy()
            stream.write(raw)
    return Node(kinds.VALUES, data=stream.digest())


def _objects(value: Any) -> list[Any]:
    if value.size <= _RUN:
        return list(value.flat)
    found: list[Any] = []
    for start in range(0, value.size, _RUN):  # a run of plain values is not kept
        items = value.flat[start : start + _RUN].tolist()
        digest = digest_columns(items, True)
        found.append(Node(kinds.VALUES, data=digest) if digest else items)
    return found


def integers(value: Any) -> Node:
    """Indices, whatever width they are stored in."""
    stream = Stream()
    for piece in windows(value, 8):
        stream.write(np.ascontiguousarray(piece, "<i8"))
    return Node(kinds.VALUES, data=stream.digest())


def dtype_value(dtype: Any) -> Any:
    if dtype.names:
        fields = [(name, dtype_value(dtype[name]), dtype.fields[name][2:]) for name in dtype.names]
        return [fields, dict(dtype.metadata or {})]
    if dtype.subdtype:
        return dtype_value(dtype.base), dtype.shape
    if dtype.kind == "T":
        return "StringDType", dtype.coerce, [dtype.na_object] if hasattr(dtype, "na_object") else []
    text = str(dtype) if dtype.kind != "V" else f"{dtype.name} {dtype.str}"
    return (text, dict(dtype.metadata)) if dtype.metadata else text


@rule(np.dtype)
def dtype(value: Any, scope: Scope) -> Node:
    offsets = [value.fields[name][1] for name in value.names or ()]
    return labelled(
        "dtype",
        {"": dtype_value(value), "layout": [value.itemsize, *offsets]},
        public=frozenset({""}),
    )


# Some of these also inherit from a Python type, which comes first among their bases.
@rule(np.generic, np.str_, np.bytes_, np.float64, np.complex128)
def scalar(value: Any, scope: Scope) -> Any:
    if value.dtype.kind in "biuUS" or value.dtype.char in "efd":
        exact = str.__str__ if value.dtype.kind == "U" else type(value).item
        parts = {".dtype": str(value.dtype), "": exact(value)}
        node = labelled("numpy scalar", parts, public=_PUBLIC)
    else:
        node = labelled("numpy scalar", {"": array_node(np.asarray(value))})
    return node if library_of_class(type(value)) else with_attributes(value, (), node)


# numpy.ma is imported only when it is used.
@rule("numpy.MaskedArray")
def masked(value: Any, scope: Scope) -> Node:
    state = instance_dict(value)
    mask, fill = required(state, "_mask"), required(state, "_fill_value")
    if fill is None:  # the property would store its default
        fill = np.ma.core._check_fill_value(None, value.dtype)
    with np.errstate(all="ignore"):  # the default may not fit, and pickling casts it
        fill = np.asarray(fill).astype(value.dtype)
    if not value.dtype.names:
        mask = np.broadcast_to(mask, value.shape)
    parts = {
        ".data": array_node(value),
        ".mask": array_node(np.asarray(mask)),
        ".fill_value": fill.tolist(),
        ".baseclass": state.get("_baseclass", np.ndarray).__name__,
        ".hardmask": bool(state.get("_hardmask")),
    }
    node = labelled("masked array", parts)
    if not library_of_class(type(value)):
        node.add("subclass", described(value, state))
    return node


@rule("numpy.RandomState")
def random_state(value: Any, scope: Scope) -> Any:
    if value is sys.modules["numpy.random.mtrand"]._rand:
        return Node(kinds.INERT, data="global random state")
    return instance(value, scope)


@rule(np.ufunc)
def ufunc(value: Any, scope: Scope) -> Node:
    name = value.__name__
    for module in (getattr(value, "__module__", ""), "numpy", "scipy.special._ufuncs"):
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return compiled(module, name)
    raise UnhashableError("the function inside it cannot be read; use numpy.vectorize")


@rule(np.vectorize)
def vectorized(value: Any, scope: Scope) -> Node:
    described_by = ("__doc__", "_doc", "__module__", "__qualname__", "__annotations__")
    return described(value, state_of(value), drop={"_ufunc", "__annotate__", *described_by})
