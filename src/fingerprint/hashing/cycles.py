"""Digests for nodes that reach each other.

Nodes start with a colour made of their own content, and are recoloured by their children's
colours until no colour splits. Nodes that still share one cannot be told apart by any walk, so
the result depends neither on where the cycle was entered nor on the order of a set.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from xxhash import xxh3_128_digest

from .node import Node
from .scalars import combine

Children = dict[Node, list[Node]]


def seal(component: Sequence[Node]) -> None:
    """Set the digest of every node in one strongly connected component."""
    children = {node: [node.values[n] for n in node.children] for node in component}
    colours = _refine(children)
    one_of = {colour: node for node, colour in colours.items()}
    same = {node: one_of[colour] for node, colour in colours.items()}
    if len(one_of) < len(component):
        # Colours depend on how many nodes share them, and so on aliasing. With one node of each
        # colour they do not.
        children = {node: [same.get(c, c) for c in children[node]] for node in one_of.values()}
        colours = _refine(children)
    rows = sorted(colours[node] + _signature(node, children, colours) for node in children)
    shape = xxh3_128_digest(b"".join(rows))
    for node in component:
        node.digest = xxh3_128_digest(b"cycle" + shape + colours[same[node]])
        node.cyclic = True


def _signature(node: Node, children: Children, colours: dict[Node, bytes]) -> bytes:
    return combine(node, [child.digest or colours[child] for child in children[node]])


def _refine(children: Children) -> dict[Node, bytes]:
    colours = dict.fromkeys(children, b"cycle")
    sizes = Counter(colours.values())
    parents: defaultdict[Node, list[Node]] = defaultdict(list)
    for node, below in children.items():
        for child in below:
            parents[child].append(node)
    stale = set(children)
    # Only the parents of recoloured nodes are looked at again, and the largest part of a split
    # keeps its colour, so a long ring takes linear time.
    while stale:
        groups: defaultdict[bytes, defaultdict[bytes, list[Node]]]
        groups = defaultdict(lambda: defaultdict(list))
        for node in stale:
            if sizes[colours[node]] > 1:
                groups[colours[node]][_signature(node, children, colours)].append(node)
        stale = set()
        for old, parts in groups.items():
            if sum(map(len, parts.values())) == sizes[old]:
                _, largest = max((len(nodes), part) for part, nodes in parts.items())
                del parts[largest]
            for part, nodes in parts.items():
                new = xxh3_128_digest(old + part)
                sizes[old] -= len(nodes)
                sizes[new] += len(nodes)
                for node in nodes:
                    colours[node] = new
                    stale.update(parents[node])
    return colours
