"""Which hidden parts code may reach without naming them.

A part that a rule leaves out counts once code mentions its name. `vars(obj)`, a computed `getattr`
and query text mention no name, so their reach is worked out here, from the finished graph.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from . import kinds
from .node import Node, Opening
from .scalars import NUMBERS, types_of

# Mentions, and names of hidden parts, that no attribute could be.
BY_NAME = "reads attributes by computed names"
QUERIES = "runs text that is not written out"
VARIABLE_ORDER = "order of variables"
MEMBER_ORDER = "order of members"
TABLE = "table "  # before a global's name, as "@" is for pandas

_WORD = re.compile(r"(@?)([^\W\d]\w*)")
_MOST_NAMES = 1000  # a longer container is no list of attribute names
_CLASS_OF = ("class", "base", "metaclass", "cls")


def reachable_parts(root: Node, mentions: set[str], hidden: set[str]) -> set[str]:
    """The names among `hidden` that reflection in this graph may read."""
    if BY_NAME not in mentions and QUERIES not in mentions:
        return set()
    nodes = _below(root)
    found: set[str] = set()
    if BY_NAME in mentions:
        found.update(_opened(root, nodes))
        # A docstring or a module's file would tie every key to comments and to its folder. They
        # count only if their name is among the data.
        short = [node for node in nodes if node.bulk is None and len(node.values) <= _MOST_NAMES]
        found.update(text for text in _texts(short) if text.startswith("__"))
    if QUERIES in mentions:
        for marker, word in set(_WORD.findall(" ".join(_texts(nodes)))):
            found.add(TABLE + word)
            if marker:
                found.add(marker + word)
    return found & hidden


def _below(root: Node) -> list[Node]:
    nodes, seen = [root], {root}
    for node in nodes:
        for position in node.children:
            child = node.values[position]
            if child not in seen:
                seen.add(child)
                nodes.append(child)
    return nodes


def _texts(nodes: list[Node]) -> Iterator[str]:
    """Every string in the data and in the code."""
    for node in nodes:
        yield from node.strings
        todo: list[Any] = [node.values, node.bulk, node.labels if node.keyed else None]
        while todo:
            value = todo.pop()
            if type(value) is str:
                yield value
            elif type(value) is dict:
                todo += value.items()
            elif type(value) in (list, tuple) and not types_of(value) <= NUMBERS:
                todo += value


def _opened(root: Node, nodes: list[Node]) -> Iterator[str]:
    unknown: list[Opening] = []
    for function in nodes:
        for opening in function.openings:
            targets = _targets(function, opening.path)
            if targets is None:
                unknown.append(opening)
            for target in targets or ():
                yield from _hidden_by(target, opening.iterates)
    if unknown:
        iterates = any(opening.iterates for opening in unknown)
        for target in _passed_around(root):
            yield from _hidden_by(target, iterates)


def _hidden_by(node: Node, iterates: bool) -> Iterator[str]:
    for name in node.hides or ():
        is_attribute = name.isidentifier() and not name.startswith("__")
        if is_attribute or (iterates and name in (VARIABLE_ORDER, MEMBER_ORDER)):
            yield name


def _targets(function: Node, path: tuple[str, ...]) -> list[Node] | None:
    """The nodes of the object at a path from a function's variable. None if it could be any."""
    if not path:
        return None
    layers = _layers(_part(function, path[0]))
    if path == ("self",) and not layers:  # an instance reveals what its own methods may read
        return []
    for name in path[1:]:
        if any(layer.kind == kinds.LIBRARY_MODULE for layer in layers):
            return []
        parts = [_part(layer, f".{name}") for layer in layers]
        layers = [inner for part in parts for inner in _layers(part)]
    return layers or None


def _part(node: Node, name: str) -> Any:
    names = node.names or node.labels or ()
    return node.values[names.index(name)] if name in names and not node.keyed else None


def _layers(part: Any) -> list[Node]:
    """A node, and those that it only wraps."""
    layers: list[Node] = []
    while type(part) is Node and part not in layers:
        layers.append(part)
        part = _part(part, "")
    return layers


def _passed_around(root: Node) -> Iterable[Node]:
    """The nodes of all objects that may end up in a parameter or a local variable."""
    visited, passed = {root}, {root}
    todo = [root]
    for node in todo:
        for position in node.children:
            child = node.values[position]
            label = node.label(position) if not node.keyed else ""
            only_used = label in node.only_used
            if only_used and _guards_itself(child):
                continue
            if child.kind != kinds.CLASS or not (only_used or label in _CLASS_OF):
                passed.add(child)
            if child not in visited:
                visited.add(child)
                todo.append(child)
    return passed


def _guards_itself(part: Node) -> bool:
    """Whether this is a library's object with hidden parts, such as a tokenizer or a client.

    Calling it runs no project code that could look at it.
    """
    for layer in _layers(part):
        cls = _part(layer, "class")
        if layer.hides and type(cls) is Node and cls.kind == kinds.LIBRARY_CLASS:
            return True
    return False
