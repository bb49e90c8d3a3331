"""Plain data: text, lists, tuples, dicts and sets."""

from __future__ import annotations

from typing import Any

from ...hashing import kinds
from ...hashing.node import Node
from ...hashing.registry import PLAIN, rule
from ...hashing.scalars import NUMBERS, SCALARS, all_inline, encode, encode_column, types_of
from ...hashing.stream import WINDOW, Stream, digest_of
from ...hashing.walk import Scope
from ..instances import instance, with_attributes
from .batches import speed_up
from .columns import SHORTEST, digest_columns

SMALLEST_VOCABULARY = 1000
# Ids count up from about zero, with gaps for tokens that are reserved or kept elsewhere.
_LEAST_SHARE_OF_IDS = 0.9


@rule(*NUMBERS)
def number(value: Any, scope: Scope) -> Any:
    if type(value) not in NUMBERS:
        return instance(value, scope)
    return Node(kinds.TOP, [value], labels=[""])


@rule(str, bytes)
def text(value: str | bytes, scope: Scope) -> Any:
    if type(value) not in SCALARS:
        return instance(value, scope)
    if all_inline([value], {type(value)}):
        return Node(kinds.TOP, [value], labels=[""])
    if isinstance(value, bytes):
        return Node(kinds.BYTES, data=digest_of(value), bulk=value)
    stream = Stream()
    for start in range(0, len(value), WINDOW):
        stream.write(value[start : start + WINDOW].encode("utf-8", "surrogatepass"))
    return Node(kinds.STR, data=stream.digest(), bulk=value)


@rule(list, tuple)
def sequence(value: list[Any] | tuple[Any, ...], scope: Scope) -> Any:
    cls = type(value)
    if cls is not list and cls is not tuple:
        return instance(value, scope)
    node = Node(cls.__name__, value)
    items = node.values
    if len(items) < SHORTEST:
        return node
    ends = {type(items[0]), type(items[-1])}
    if not ends <= SCALARS and (digest := digest_columns(items, scope.ordered)):
        return Node(cls.__name__, data=digest, bulk=items)
    if not ends <= PLAIN:
        speed_up(node, scope)
    return node


@rule(set, frozenset)
def members(value: set[Any] | frozenset[Any], scope: Scope) -> Node:
    base: Any = set if isinstance(value, set) else frozenset
    node = Node(base.__name__, base.__iter__(value), unordered=True)
    return node if type(value) is base else with_attributes(value, base, node)


@rule(dict)
def mapping(value: dict[Any, Any], scope: Scope) -> Any:
    if type(value) is not dict:
        return instance(value, scope)
    return dict_node(value, scope.ordered, scope.ordered)


def dict_node(value: dict[Any, Any], ordered: bool, items_ordered: bool = True) -> Node:
    """A node for a dict. `ordered` is about this dict, `items_ordered` about those inside it."""
    value = dict.copy(value)  # another thread may be writing to it
    keys, items = list(value), list(value.values())
    key_types = types_of(keys)
    if len(keys) >= SMALLEST_VOCABULARY:
        if found := _vocabulary(value, keys, key_types, items, ordered):
            return found
    named = all_inline(keys, key_types)
    if not ordered:
        if not named:
            return Node(kinds.DICT, map(_entry, keys, items), unordered=True)
        keys.sort(key=None if key_types == {str} or key_types == {int} else encode)
        items = list(map(value.__getitem__, keys))
    if len(keys) >= SHORTEST and not (named and type(items[0]) in SCALARS):
        of_keys = digest_columns(keys, True)
        of_items = digest_columns(items, items_ordered) if of_keys else None
        if of_items:
            return Node(kinds.DICT, data=(of_keys, of_items), bulk=(keys, items))
    if named:
        return Node(kinds.DICT, items, labels=keys, keyed=True)
    return Node(kinds.DICT, map(_entry, keys, items), data="entries")


def _entry(key: Any, value: Any) -> Node:
    return Node(kinds.ENTRY, [key, value], labels=[".key", ".value"])


def _are_token_ids(in_order: list[int]) -> bool:
    return in_order[0] >= 0 and len(in_order) >= _LEAST_SHARE_OF_IDS * in_order[-1]


def _vocabulary(
    value: dict[Any, Any], keys: list[Any], key_types: set[type], items: list[Any], ordered: bool
) -> Node | None:
    """Tokens and their ids, in order of id: Rust tokenizers hand them out in random order.

    Where order counts, other numbers take this form only if they are in that order already.
    """
    item_types, tokens = types_of(items), ({str}, {bytes})
    forward = key_types in tokens and item_types == {int}
    if not forward and not (key_types == {int} and item_types in tokens):
        return None
    ids = items if forward else keys
    in_order = sorted(ids)
    if len(set(items)) < len(items):
        return None
    if in_order != ids:
        if ordered and not _are_token_ids(in_order):
            return None
        keys = sorted(keys, key=value.__getitem__) if forward else in_order
        items = in_order if forward else list(map(value.__getitem__, keys))
    dense = in_order[-1] - in_order[0] == len(ids) - 1
    stream = Stream()
    stream.write(encode((forward, len(ids), in_order[0] if dense else in_order)))
    stream.write(encode_column(keys, key_types) if forward else encode_column(items, item_types))
    return Node(kinds.VOCABULARY, data=stream.digest(), bulk=(keys, items))
