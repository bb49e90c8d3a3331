"""The standard library's wrappers around functions."""

from __future__ import annotations

import functools
from typing import Any

from ...hashing.node import Node, attributes, record
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described, with_attributes
from ..state import state_of

# What functools.update_wrapper copies from the wrapped function.
_COPIED = frozenset(functools.WRAPPER_ASSIGNMENTS) | {"__annotations__", "__annotate__"}


@rule(functools.partial)
def partial(value: functools.partial[Any], scope: Scope) -> Node:
    own = {name: part for name, part in state_of(value).items() if name not in _COPIED}
    parts = {"class": type(value), "": value.func, ".args": value.args, ".keywords": value.keywords}
    return record("partial", parts | attributes(own), name="partial")


@rule(type(functools.lru_cache(len)))
def lru_cache(value: Any, scope: Scope) -> Node:
    # Without `typed`, 1 and 1.0 can share a result.
    parts = {"": value.__wrapped__, "typed": value.cache_parameters()["typed"]}
    return record("lru_cache", parts)


@rule(staticmethod, classmethod)
def static_or_class_method(value: Any, scope: Scope) -> Node:
    own = {name: part for name, part in state_of(value).items() if name not in _COPIED}
    return record("decorated", {"class": type(value), "": value.__func__} | attributes(own))


@rule(property)
def property_object(value: property, scope: Scope) -> Any:
    node = record("property", {"": value.fget, ".setter": value.fset, ".deleter": value.fdel})
    return with_attributes(value, property, node)


@rule(functools.cached_property)
def cached_property(value: functools.cached_property[Any], scope: Scope) -> Node:
    state = state_of(value)
    return described(value, {k: v for k, v in state.items() if k not in _COPIED | {"lock"}})


@rule(functools.singledispatchmethod)
def dispatch_method(value: functools.singledispatchmethod[Any], scope: Scope) -> Node:
    return record("singledispatchmethod", {"": value.dispatcher})


@rule("_collections._tuplegetter", "collections._tuplegetter")
def tuple_field(value: Any, scope: Scope) -> Node:
    return Node("tuple field", data=value.__reduce__()[1][0])
