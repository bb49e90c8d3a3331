"""pandas frames, series, indexes and their arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...hashing import kinds
from ...hashing.node import Hidden, Node, attributes, giving, labelled
from ...hashing.registry import rule
from ...hashing.scalars import SCALARS
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..code.patches import patches_on_data
from ..instances import described, instance
from ..reading import required, state_of
from .numpy import array_node, integers
from .windows import windows

_PUBLIC = frozenset({".dtype", ".freq"})
_INTERNAL = frozenset(
    "_mgr _attrs _flags _name _item_cache _is_copy _cacher _cache _typ _metadata".split()
)


@rule(pd.DataFrame)
def frame(value: Any, scope: Scope) -> Node:
    columns = [_values(column) for _, column in value.items()]
    header, names = value.columns, value.columns.tolist()
    if type(header) is pd.Index and all(type(name) is str for name in names):
        header = (header.name, str(header.dtype))  # the names label the columns below
    elif not all(type(name) in SCALARS for name in names):
        names = list(range(len(names)))
    body = Node("columns", columns, labels=names, keyed=True, public=frozenset(names))
    return _labelled(kinds.FRAME, value, {".num_rows": len(value), ".columns": header, "": body})


@rule(pd.Series)
def series(value: Any, scope: Scope) -> Node:
    return _labelled("series", value, {".name": value.name, "": _values(value)})


def _labelled(kind: str, value: Any, parts: dict[str, Any]) -> Node:
    parts |= {".index": value.index, ".attrs": value.attrs}
    parts[".allows_duplicate_labels"] = value.flags.allows_duplicate_labels
    accessors: set[str] = getattr(type(value), "_accessors", set())  # kept on first use
    extra = {k: v for k, v in state_of(value).items() if k not in _INTERNAL and k not in accessors}
    if type(value) not in (pd.DataFrame, pd.Series):
        parts["class"] = type(value)
    return labelled(kind, parts | attributes(extra), name=kind, hides=_patches_nearby(value))


def _patches_nearby(value: Any) -> Hidden:
    """A frame hands out series and a series frames, so code may use what was patched onto them."""
    other = pd.Series if isinstance(value, pd.DataFrame) else pd.DataFrame
    return {label[1:]: giving(member) for label, member in patches_on_data(other).items()}


def _values(holder: Any) -> Any:
    return array_node(holder.values) if isinstance(holder.dtype, np.dtype) else holder.array


@rule(pd.Index)
def index(value: Any, scope: Scope) -> Node:
    parts: dict[str, Any] = {".names": list(value.names)}
    if isinstance(value, pd.MultiIndex):
        parts |= {".levels": list(value.levels), ".codes": [integers(c) for c in value.codes]}
    else:
        parts[""] = _as_range(value) or _values(value)
        if (frequency := getattr(value, "freq", None)) is not None:
            parts[".freq"] = frequency
    return labelled("index", parts, public=_PUBLIC)


def _as_range(value: Any) -> Node | None:
    """Evenly spaced integers, which pandas stores either as a range or one by one."""
    if isinstance(value, pd.RangeIndex):
        start, step = value.start, value.step
    elif value.dtype == np.int64:
        numbers = value.to_numpy()
        start = int(numbers[0]) if len(numbers) else 0
        step = int(numbers[1]) - start if len(numbers) > 1 else 1
        if not -(2**63) <= step < 2**63 or abs(start + step * (len(numbers) - 1)) >= 2**63:
            return None
        pairs = zip(windows(numbers[1:], 8), windows(numbers[:-1], 8), strict=True)
        if any(((after - before) != step).any() for after, before in pairs):
            return None
    else:
        return None
    count = len(value)
    parts = {"start": start if count else 0, "step": step if count > 1 else 1, "length": count}
    return labelled("range index", parts)


@rule(pd.api.extensions.ExtensionArray)
def extension_array(value: Any, scope: Scope) -> Any:
    library = library_of_class(type(value))
    if library is None or library.name != "pandas":
        return instance(value, scope)
    if isinstance(value, pd.Categorical):
        content: Any = integers(value.codes)
    elif isinstance(value, pd.arrays.ArrowExtensionArray):
        content = value.__arrow_array__()
    elif isinstance(
        value, (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray, pd.arrays.PeriodArray)
    ):
        content = [integers(value.asi8), getattr(value, "freq", None)]
    elif isinstance(value, pd.arrays.IntervalArray):
        content = [value.left, value.right]
    elif isinstance(value, pd.arrays.SparseArray):
        content = [len(value), integers(value.sp_index.indices), value.sp_values]
    elif isinstance(
        value, (pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray)
    ):
        content = _masked(state_of(value))
    elif isinstance(value, pd.arrays.NumpyExtensionArray):
        content = value.to_numpy()
        if isinstance(value, pd.arrays.StringArray):
            content = value.to_numpy(dtype=object, na_value=None)
    else:
        return instance(value, scope)
    return labelled("pandas array", {".dtype": value.dtype, "": content}, public=_PUBLIC)


def _masked(state: dict[str, Any]) -> list[Any]:
    data, mask = required(state, "_data"), required(state, "_mask")
    pieces = zip(windows(data, 8), windows(mask, 8), strict=True)
    # What lies under the mask is left over from earlier work.
    return [array_node(mask), *(array_node(values[~hidden]) for values, hidden in pieces)]


@rule(pd.api.extensions.ExtensionDtype)
def extension_dtype(value: Any, scope: Scope) -> Any:
    library = library_of_class(type(value))
    if library is None or library.name != "pandas":
        return described(value, state_of(value), drop={"_cache"})
    parts = {".dtype": str(value)}
    if isinstance(value, pd.CategoricalDtype):
        parts |= {".categories": value.categories, ".ordered": value.ordered}
    elif isinstance(value, pd.DatetimeTZDtype):
        parts[".tz"] = value.tz
    elif isinstance(value, pd.StringDtype):
        parts[".storage"] = value.storage
    return labelled("pandas dtype", parts, public=_PUBLIC)
