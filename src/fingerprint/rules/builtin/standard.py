"""Standard-library values whose pickles differ between Pythons, or leave something out."""

from __future__ import annotations

import array
import collections
import dataclasses
import gc
import itertools
import os
import pathlib
import sys
import types
import typing
from typing import Any

from ...hashing import kinds
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ...origins.libraries import global_name, is_native, library_of_class, library_of_module
from ..generators import next_and_step
from ..instances import described, instance, with_attributes
from ..reading import state_of

_SHOWN = frozenset({""})


@rule(types.EllipsisType, types.NotImplementedType)
def constant(value: Any, scope: Scope) -> Node:
    return Node(type(value).__name__)


@rule(range, slice)
def span(value: range | slice, scope: Scope) -> Node:
    parts = {".start": value.start, ".stop": value.stop, ".step": value.step}
    return labelled(type(value).__name__, parts)


@rule(bytearray)
def mutable_bytes(value: bytearray, scope: Scope) -> Any:
    return with_attributes(value, bytearray, Node("bytearray", data=digest_of(value)))


@rule(array.array)
def typed_array(value: array.array[Any], scope: Scope) -> Any:
    node = Node("array.array", data=(value.typecode, digest_of(value)))
    return with_attributes(value, array.array, node)


@rule(memoryview)
def view(value: memoryview, scope: Scope) -> Node:
    digest = digest_of(value if value.c_contiguous else value.tobytes())
    return Node("memoryview", data=(value.format, value.shape, digest))


@rule(collections.OrderedDict)
def ordered_dict(value: collections.OrderedDict[Any, Any], scope: Scope) -> Any:
    items = dict(collections.OrderedDict.items(value))
    # Order is the point of this type, so it counts even in a vocabulary.
    node = labelled("OrderedDict", {"": items, "order": list(items) if len(items) > 256 else None})
    if vars(value):  # unlike a dict, it takes attributes without being subclassed
        return with_attributes(value, (), node)
    return with_attributes(value, collections.OrderedDict, node)


@rule(collections.defaultdict)
def default_dict(value: collections.defaultdict[Any, Any], scope: Scope) -> Any:
    parts = {".default_factory": value.default_factory, "": dict(dict.items(value))}
    return with_attributes(value, collections.defaultdict, labelled("defaultdict", parts))


@rule(collections.Counter)
def counter(value: collections.Counter[Any], scope: Scope) -> Any:
    return with_attributes(value, (), dict(dict.items(value)))


@rule(collections.deque)
def deque(value: collections.deque[Any], scope: Scope) -> Any:
    parts = {".maxlen": value.maxlen, "": list(collections.deque.__iter__(value))}
    return with_attributes(value, collections.deque, labelled("deque", parts))


@rule(types.MappingProxyType)
def mapping_proxy(value: types.MappingProxyType[Any, Any], scope: Scope) -> Node:
    return labelled("mappingproxy", {"": gc.get_referents(value)[0]})  # the mapping behind it


@rule(type({}.keys()), type({}.values()), type({}.items()))
def dict_view(value: Any, scope: Scope) -> Node:
    return labelled(type(value).__name__, {"": list(value)})


@rule(types.SimpleNamespace)
def namespace(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value))


@rule("datetime.date", "datetime.time", "datetime.timedelta", "decimal.Decimal")
def quantity(value: Any, scope: Scope) -> Any:
    """As text, which a diff can show."""
    cls = type(value)
    is_standard = is_native(cls) or library_of_class(cls) is not None
    if cls.__module__ not in ("datetime", "decimal") or not is_standard:
        return instance(value, scope)
    parts = {"": str(value)}
    if cls.__name__ == "Decimal":  # its own text follows the context's choice of "e" or "E"
        parts[""] = parts[""].upper()
    elif hasattr(cls, "tzinfo"):
        parts = {"": str(value.replace(tzinfo=None)), ".tzinfo": value.tzinfo, ".fold": value.fold}
    return labelled(cls.__name__, parts, public=_SHOWN)


@rule("builtins.sentinel")
def named_sentinel(value: Any, scope: Scope) -> Any:
    """Since 3.15. dill takes each of these for a marker of dataclasses."""
    if value is dataclasses.MISSING:  # every dataclass holds it, and its key is settled
        return instance(value, scope)
    library = library_of_module(value.__module__)
    name = global_name(value.__module__, value.__name__, library)
    return Node("sentinel", data=name, name=name)


@rule("fractions.Fraction")
def fraction(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value))


@rule("uuid.UUID")
def uuid(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"is_safe"})


@rule(BaseException)
def exception(value: BaseException, scope: Scope) -> Node:
    # Not through copyreg, where importing Dask puts a reducer that adds the traceback.
    node = described(value, state_of(value))
    node.add(".args", value.__reduce__()[1])
    node.add(".__cause__", value.__cause__)
    return node


@rule(type(os.environ))
def environment(value: Any, scope: Scope) -> Node:
    return labelled("environment", {"": dict(sorted(value.items()))})


@rule("json.JSONDecoder")
def json_decoder(value: Any, scope: Scope) -> Node:
    # The scanner is compiled from the other attributes.
    return described(value, state_of(value), drop={"scan_once", "memo"})


@rule("_struct.Struct")
def struct(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value) | {"format": value.format})


@rule("_csv.Dialect")
def csv_dialect(value: Any, scope: Scope) -> Node:
    return described(value, {name: getattr(value, name) for name in dir(value) if name[0] != "_"})


@rule(itertools.count)
def count(value: Any, scope: Scope) -> Any:
    """Until 3.14 it can be pickled, and has the key of that."""
    if sys.version_info >= (3, 14) and type(value) is itertools.count:
        if numbers := next_and_step(value):
            return Node("count", data=numbers)
    return instance(value, scope)


@rule("sqlite3.Row")
def sqlite_row(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value) | {"keys": value.keys(), "values": tuple(value)})


@rule(os.DirEntry)
def folder_entry(value: os.DirEntry[Any], scope: Scope) -> Node:
    """As its path. What it says of the file is read natively, where no watch sees it."""
    kind = value.is_dir(), value.is_file(), value.is_symlink()
    parts = {".path": value.path, "": pathlib.Path(os.fsdecode(value)), "kind": kind}
    return labelled("folder entry", parts, hides={"stat": _status})


def _status(entry: os.DirEntry[Any]) -> Any:
    try:
        status = os.stat(entry)  # its own method would keep the answer
    except FileNotFoundError:
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns


@rule("zoneinfo.ZoneInfo")
def time_zone(value: Any, scope: Scope) -> Any:
    # Raises for a zone that was read from a file, which has no name to go by.
    return labelled("time zone", {".key": value.__reduce__()[1][0]})


@rule("random.Random")
def random_generator(value: Any, scope: Scope) -> Node:
    # `random.shuffle` and its like are methods of this one, which the clock seeds.
    if value is sys.modules["random"]._inst:
        return Node(kinds.INERT, data="global random state")
    node = described(value, state_of(value))
    if not any(base.__name__ == "SystemRandom" for base in type(value).__mro__):
        node.add("state", Node("random state", data=value.getstate()[1]))
    return node


@rule(typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple, typing.NewType)
def type_variable(value: Any, scope: Scope) -> Node:
    names = ("__bound__", "__constraints__", "__supertype__")
    parts = {name: getattr(value, name, None) for name in names}
    return labelled(type(value).__name__, attributes(parts), data=value.__name__)


@rule("typing.TypeAliasType", "typing_extensions.TypeAliasType")
def type_alias(value: Any, scope: Scope) -> Node:
    return labelled("type alias", {"": value.__value__}, data=value.__name__)


@rule("typing.ForwardRef", "annotationlib.ForwardRef")
def forward_reference(value: Any, scope: Scope) -> Node:
    return Node("forward reference", data=value.__forward_arg__)
