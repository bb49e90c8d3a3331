"""The one pickler of results, writes, rows and items, and the check that they come back."""

from __future__ import annotations

import array
import collections
import copyreg
import datetime
import decimal
import enum
import io
import operator
import pathlib
import pickle
import re
import sys
import types
import uuid
from collections.abc import Callable
from typing import Any

from ..cache.results import Columns
from ..explain.diff import diff
from ..explain.snapshot import from_graph
from ..hashing.errors import UnhashableError
from ..hashing.graph import Graph, build
from ..hashing.node import Node
from ..report import Refusal
from . import functions, references

Reference = Callable[[Any], Any]  # a pickler's `persistent_id`

# These come back as they were, if what they hold does.
_VALUES = frozenset(
    {
        array.array,
        collections.Counter,
        collections.OrderedDict,
        collections.defaultdict,
        collections.deque,
        Columns,
        complex,
        datetime.date,
        datetime.datetime,
        datetime.time,
        datetime.timedelta,
        datetime.timezone,
        decimal.Decimal,
        functions.Globals,
        operator.methodcaller,
        range,
        re.Pattern,
        slice,
        types.BuiltinFunctionType,
        uuid.UUID,
    }
)
_ARRAY_PACKAGES = frozenset({"numpy", "pandas", "polars", "pyarrow"})
_ARRAY_CLASSES = {
    "datasets": ("datasets", "Dataset", "DatasetDict"),
    "PIL": ("PIL.Image", "Image"),
    "scipy": ("scipy.sparse", "sparray", "spmatrix"),
    "torch": ("torch", "Tensor", "Size", "dtype", "device", "TypedStorage", "UntypedStorage"),
}
_MOST_TRIED = 20


def _library_of_array(cls: type) -> str | None:
    """For arrays, tables and images, and their parts. They are too large to load twice."""
    package = str(cls.__module__).partition(".")[0]
    if package in _ARRAY_CLASSES:
        module, *names = _ARRAY_CLASSES[package]
        bases = tuple(getattr(sys.modules.get(module), name, ()) for name in names)
        return package if issubclass(cls, bases) else None
    return package if package in _ARRAY_PACKAGES else None


def _reduce_class(cls: type) -> Any:
    """No module has a name for pydantic's `Reply[Label]`, as OpenAI's parsed replies are."""
    generic = vars(cls).get("__pydantic_generic_metadata__")
    if generic and generic["origin"]:
        return operator.getitem, (generic["origin"], generic["args"])
    return NotImplemented


class Pickler(pickle.Pickler):
    """Plain data never reaches `reducer_override`, and so costs nothing extra."""

    def __init__(self, file: Any, buffer_callback: Any = None) -> None:
        super().__init__(file, 5, buffer_callback=buffer_callback)
        self.unproved: dict[type, Any] = {}  # of each class that might not come back, the first
        self.by_value: list[types.FunctionType] = []

    def reducer_override(self, obj: Any) -> Any:
        cls: Any = type(obj)
        if cls is types.FunctionType:
            if functions.has_a_name(obj):
                return NotImplemented
            self.by_value.append(obj)
            return functions.reduce(obj)
        if issubclass(cls, type):
            return _reduce_class(obj)
        if cls in _VALUES or issubclass(cls, (enum.Enum, pathlib.PurePath)):
            return NotImplemented
        if cls is types.MethodType:
            self.unproved.setdefault(cls, obj)
            return functions.reduce_method(obj)
        if cls is types.CellType:
            return functions.reduce_cell(obj)
        if issubclass(cls, types.ModuleType):
            return functions.reduce_module(obj)
        if library := _library_of_array(cls):
            return self.reduce_array(obj, library)
        if (recipe := references.reduce(obj, _copied)) is NotImplemented:
            self.unproved.setdefault(cls, obj)
            if cls.__name__ == "Vocab" and cls.__module__ == "spacy.vocab":
                # Every Doc holds one, and spaCy's pickling drops this.
                kept = {"writing_system": obj.writing_system}
                return *copyreg.dispatch_table[cls](obj), kept, None, None, functions.filled
        return recipe

    def reduce_array(self, obj: Any, library: str) -> Any:
        if library == "torch":
            from . import torch

            return torch.reduce(obj)
        if library == "PIL":
            from . import pillow

            return pillow.reduce(obj)
        if library == "pyarrow" and isinstance(obj, sys.modules[library].Array):
            # Arrow would pickle all the memory that a slice is cut from.
            if obj.nbytes < obj.get_total_buffer_size() // 2:
                return sys.modules[library].concat_arrays([obj]).__reduce__()
        if library == "datasets" and not isinstance(obj, dict) and obj.cache_files:
            raise Refusal("it holds a dataset, which would be stored as the names of its files")
        return NotImplemented

    def check(self, value: Any, reference: Reference | None = None) -> None:
        """After `dump`: raises `Refusal` unless the value comes back with the key that it has."""
        if self.unproved and (problem := _problem(value, reference, "")):
            # A path that starts at an object says more than one that starts in our own tuples.
            parts = list(self.unproved.items())[:_MOST_TRIED]
            named = (_problem(part, reference, cls.__name__) for cls, part in parts)
            raise Refusal(next(filter(None, named), problem), _FIX)


_FIX = "Return plain data, or have the class pickle all of its state"


class Referring:
    """A mixin, since a pickler that has this method calls it for every object."""

    reference: Reference

    def persistent_id(self, obj: Any) -> Any:
        return self.reference(obj)


class _Keeper(Referring, Pickler):
    pass


class Unpickler(pickle.Unpickler):
    resolve: Callable[[Any], Any]

    def persistent_load(self, reference: Any) -> Any:
        return self.resolve(reference)


def _copied(obj: Any) -> bytes:
    pickler = Pickler(file := io.BytesIO())
    pickler.dump(obj)
    return file.getvalue()


def _loaded_again(value: Any, reference: Reference | None) -> Any:
    """A copy that shares the arrays, and whatever is stored as a reference."""
    kept: list[Any] = []
    is_array: dict[type, bool] = {}

    def keep(obj: Any) -> int | None:
        if (cls := type(obj)) not in is_array:
            is_array[cls] = bool(_library_of_array(cls))
        if is_array[cls] or (reference and reference(obj) is not None):
            kept.append(obj)
            return len(kept) - 1
        return None

    pickler = _Keeper(file := io.BytesIO())
    pickler.reference = keep
    pickler.dump(value)
    file.seek(0)
    unpickler = Unpickler(file)
    unpickler.resolve = kept.__getitem__
    return unpickler.load()


def _problem(value: Any, reference: Reference | None, name: str) -> str | None:
    name = name or "its result"
    try:
        copy = _loaded_again(value, reference)
    except Exception as error:
        return f"{name} could not be loaded again ({error!r})"
    before = _graph(value, reference, name)
    if before is None:  # it has no key that could move
        return None
    after = _graph(copy, reference, name)
    if after and after.key == before.key:
        return None
    if after:
        name = next(iter(diff(*(from_graph(g, to_save=False) for g in (before, after))))).path
    return f"{name} would not come back from the store as it is"


def _graph(value: Any, reference: Reference | None, name: str) -> Graph | None:
    def stop_at_references(node: Node, subject: Any) -> None:
        """Such an object may lead back to the value, and never leads to its copy."""
        if reference and reference(subject) is not None:
            node.values, node.labels, node.names, node.hides = [], [], None, None

    try:
        return build(value, ordered=True, name=name, editor=reference and stop_at_references)
    except UnhashableError:
        return None
