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


def seal(component: Sequence[Node]) -> None:
    """Set the digest of every node in one strongly connected component."""
    colours = dict.fromkeys(component, b"cycle")
    children = {node: [node.values[n] for n in node.children] for node in component}
    parents: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in component:
        for child in children[node]:
            parents[child].append(node)

    def signature(node: Node) -> bytes:
        return combine(node, [child.digest or colours[child] for child in children[node]])

    sizes = Counter({b"cycle": len(component)})
    stale = set(component)
    # Only the parents of recoloured nodes are looked at again: a long ring stays linear.
    while stale:
        groups: defaultdict[bytes, defaultdict[bytes, list[Node]]]
        groups = defaultdict(lambda: defaultdict(list))
        for node in stale:
            if sizes[colours[node]] > 1:
                groups[colours[node]][signature(node)].append(node)
        stale = set()
        for old, parts in groups.items():
            if len(parts) == 1 and sum(map(len, parts.values())) == sizes[old]:
                continue
            for part, nodes in parts.items():
                new = xxh3_128_digest(old + part)
                sizes[old] -= len(nodes)
                sizes[new] += len(nodes)
                for node in nodes:
                    colours[node] = new
                    stale.update(parents[node])

    shape = xxh3_128_digest(b"".join(sorted({colours[n] + signature(n) for n in component})))
    for node in component:
        node.digest = xxh3_128_digest(b"cycle" + shape + colours[node])
        node.cyclic = True
