"""Long lists of dates or of flat instances, whose nodes are made and digested many at a time.

Each item gets the node that the walk would have given it, so no key depends on this path.
"""

from __future__ import annotations

import datetime
from collections import defaultdict
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from ...hashing import kinds
from ...hashing.node import Deferred, Node
from ...hashing.pins import pins
from ...hashing.registry import users_rule
from ...hashing.scalars import RUN, all_inline, types_of
from ...hashing.walk import Scope
from ..instances import instance
from ..layouts import Layout
from ..reading import instance_dict

# A shared list is read once for each instance here, so lists must be short on average.
_MOST_ITEMS_PER_LIST = 64


def speed_up(node: Node, scope: Scope) -> None:
    """Finish those items of a list's node that need no visit."""
    items = node.values
    types = types_of(items) - {type(None)}
    if len(types) != 1 or _any_pinned(items):
        return
    cls = types.pop()
    if cls is datetime.date and users_rule(cls) is None:
        node.values = _dates(items, scope)
    elif scope.pickler.rule_for(cls) is instance and not scope.editors:
        if type(items[0]) is type(items[1]) is cls:
            # The class must have its digest first, which the walk gives it with the first item.
            items[1] = Deferred(_second_item, (items[1], items))


def _any_pinned(objects: list[Any]) -> bool:
    return bool(pins) and not pins.keys().isdisjoint(map(id, objects))


def _dates(items: list[Any], scope: Scope) -> list[Any]:
    """A column of dates repeats few values, each in many objects. Those are described once."""
    nodes = scope.notes.setdefault("dates", {None: None})
    days = list(set(items).difference(nodes))
    if days:
        model = scope.pickler.describe(days[0], scope)
        texts = [[text] for text in map(str, days)]
        nodes.update(zip(days, scope.pickler.finish_alike(model, texts), strict=True))
    return list(map(nodes.__getitem__, items))


def _second_item(target: tuple[Any, list[Any]], detail: None, scope: Scope) -> Any:
    """The item itself. On the way, the items after it are replaced with their nodes."""
    second, items = target
    cls = type(second)
    layout, class_node = scope.notes.get(cls), scope.nodes.get(id(cls))
    if not (layout and class_node and class_node.digest):
        return second
    groups: defaultdict[tuple[str, ...], dict[int, dict[str, Any]]] = defaultdict(dict)
    for position in range(2, len(items)):
        state = dict(instance_dict(items[position]))
        groups[tuple(state)][position] = state
    for names, states in groups.items():
        if 0 < len(names) < RUN and "__wrapped__" not in names:
            nodes = _instances(layout, class_node, list(states.values()), scope)
            for position, node in zip(states, nodes, strict=False):
                items[position] = node
    return second


def _instances(
    layout: Layout, class_node: Node, states: list[dict[str, Any]], scope: Scope
) -> list[Node]:
    """Nodes for instances with the same attributes. None at all unless every value is flat."""
    columns: list[Any] = [repeat(class_node)]
    for name in layout.order(tuple(states[0])).names:
        column = _flat_column(list(map(itemgetter(name), states)), scope)
        if column is None:
            return []
        columns.append(column)
    rows = list(map(list, zip(*columns, strict=False)))
    return scope.pickler.finish_alike(layout.node(states[0]), rows)


def _flat_column(values: list[Any], scope: Scope) -> list[Any] | None:
    """Short scalars as they are, and lists or tuples of them as nodes."""
    types = types_of(values)
    if all_inline(values, types):
        return values
    if types not in ({list}, {tuple}) or _any_pinned(values):
        return None
    lengths = list(map(len, values))
    if sum(lengths) > _MOST_ITEMS_PER_LIST * len(values) or max(lengths) > RUN:
        return None
    rows = list(map(list, values))
    parts = list(chain.from_iterable(rows))
    if not all_inline(parts, types_of(parts)):
        return None
    kind = kinds.LIST if types == {list} else kinds.TUPLE
    return scope.pickler.finish_alike(Node(kind), rows)
