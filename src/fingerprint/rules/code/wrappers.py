"""The standard library's wrappers around functions."""

from __future__ import annotations

import functools
import gc
from typing import Any

from ...hashing import kinds
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described, with_attributes
from ..reading import COPIED, state_of
from .attributes import LRU, is_our_wrapper
from .closures import own_attributes


def _own(wrapper: Any) -> dict[str, Any]:
    """A wrapper's attributes, less the description that it copied from its function."""
    skipped = COPIED | {"__wrapped__", "cache_parameters"}
    if isinstance(wrapper, (staticmethod, classmethod)):
        skipped |= {"__name__"}
    return attributes({k: v for k, v in state_of(wrapper).items() if k not in skipped})


@rule(functools.partial)
def partial(value: functools.partial[Any], scope: Scope) -> Node:
    parts = {"class": type(value), "": value.func, ".args": value.args, ".keywords": value.keywords}
    return labelled(kinds.PARTIAL, parts | _own(value), name="partial")


@rule(LRU)
def lru_cache(value: Any, scope: Scope) -> Node:
    # Without `typed`, 1 and 1.0 can share a result.
    parts = {"": value.__wrapped__, "typed": value.cache_parameters()["typed"]}
    own = _own(value)
    if is_our_wrapper(value.__wrapped__):  # `.why` and the rest were copied, and lead to the store
        own = {label: own[label] for label in own_attributes(value) if label in own}
    return labelled(kinds.LRU_CACHE, parts | own)


@rule(staticmethod, classmethod)
def static_or_class_method(value: Any, scope: Scope) -> Node:
    return labelled(kinds.DECORATED, {"class": type(value), "": value.__func__} | _own(value))


@rule(property)
def property_object(value: property, scope: Scope) -> Any:
    node = labelled(kinds.PROPERTY, {"": value.fget, ".setter": value.fset, ".deleter": value.fdel})
    return with_attributes(value, property, node)


@rule(functools.cached_property)
def cached_property(value: functools.cached_property[Any], scope: Scope) -> Node:
    state = state_of(value)
    return described(value, {k: v for k, v in state.items() if k not in COPIED | {"lock"}})


@rule(functools.singledispatchmethod)
def dispatch_method(value: functools.singledispatchmethod[Any], scope: Scope) -> Node:
    return labelled("singledispatchmethod", {"": value.dispatcher})


@rule("_collections._tuplegetter", "collections._tuplegetter")
def tuple_field(value: Any, scope: Scope) -> Node:
    return Node("tuple field", data=value.__reduce__()[1][0])


@rule(type(functools.cmp_to_key(max)))
def sort_key(value: Any, scope: Scope) -> Node:
    return Node("cmp_to_key", gc.get_referents(value))  # it has no attribute for its function
