"""Which part of one node corresponds to which part of another."""

from __future__ import annotations

import difflib
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .flat import FlatNode, Leaf
from .text import item_label

Part = int | Leaf

_LONGEST_ALIGNED = 4000  # aligning takes quadratic time


class Pair(NamedTuple):
    label: str
    old: Part | None
    new: Part | None


class Side(NamedTuple):
    """A node, with the list that its parts refer to."""

    flat: FlatNode
    nodes: Sequence[FlatNode]

    def marks(self) -> list[str]:
        """For each part, something that is equal if the parts probably are."""
        return [self._mark(part) for part in self.flat.parts]

    def _mark(self, part: Part) -> str:
        if isinstance(part, Leaf):
            return part.digest
        flat = self.nodes[part]
        if not flat.cyclic:
            return flat.digest
        # In a cycle one change moves every digest, so go by what the node holds itself.
        leaves = [inner.digest for inner in flat.parts if isinstance(inner, Leaf)]
        return " ".join([flat.kind, flat.data, *leaves])

    def names(self) -> list[tuple[str, int]]:
        """Each label, and how many like it came before."""
        seen: Counter[str] = Counter()
        found = []
        for label in self.flat.labels or ():
            name = label if isinstance(label, str) else label.digest
            found.append((name, seen[name]))
            seen[name] += 1
        return found


def reordered(old: Side, new: Side) -> bool:
    if old.flat.unordered:
        return False
    if old.flat.labels is None:
        before, after = old.marks(), new.marks()
        return before != after and sorted(before) == sorted(after)
    first, second = old.names(), new.names()
    return first != second and set(first) == set(second)


def pairs(old: Side, new: Side) -> Iterator[Pair]:
    if old.flat.labels is not None or new.flat.labels is not None:
        return _by_label(old, new)
    return _as_sets(old, new) if old.flat.unordered else _in_order(old, new)


def _by_label(old: Side, new: Side) -> Iterator[Pair]:
    old_parts = dict(zip(old.names(), old.flat.parts, strict=False))
    new_parts = dict(zip(new.names(), new.flat.parts, strict=False))
    labels = dict(zip(new.names(), new.flat.labels or (), strict=True))
    for name, label in zip(old.names(), old.flat.labels or (), strict=True):
        # A dict's key may have been saved as a digest on one side only.
        if name not in labels or (_has_text(label) and not _has_text(labels[name])):
            labels[name] = label
    for name, label in labels.items():
        text = label if isinstance(label, str) else item_label(label)
        yield Pair(text, old_parts.get(name), new_parts.get(name))


def _has_text(label: str | Leaf) -> bool:
    return isinstance(label, str) or label.text is not None


def _in_order(old: Side, new: Side) -> Iterator[Pair]:
    before, after = old.marks(), new.marks()
    blocks: list[Any] = [("replace", 0, len(before), 0, len(after))]
    unequal = sum(map(operator.ne, before, after))
    if len(before) + len(after) < _LONGEST_ALIGNED and (unequal > 2 or len(before) != len(after)):
        edits = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        cost = sum(max(i2 - i, j2 - j) for tag, i, i2, j, j2 in edits if tag != "equal")
        if cost < unequal or len(before) != len(after):
            blocks = list(edits)
    for _, i, i_end, j, j_end in blocks:
        for m, n in itertools.zip_longest(range(i, i_end), range(j, j_end)):
            first = None if m is None else old.flat.parts[m]
            second = None if n is None else new.flat.parts[n]
            yield Pair(f"[{m if n is None else n}]", first, second)


def _as_sets(old: Side, new: Side) -> Iterator[Pair]:
    waiting: defaultdict[str, list[Part]] = defaultdict(list)
    for mark, part in zip(old.marks(), old.flat.parts, strict=True):
        waiting[mark].append(part)
    added = []
    for mark, part in zip(new.marks(), new.flat.parts, strict=True):
        if waiting[mark]:
            yield Pair("{…}", waiting[mark].pop(), part)
        else:
            added.append(part)
    removed = [part for parts in waiting.values() for part in parts]
    if len(removed) == len(added) == 1 and isinstance(added[0], int):
        yield Pair("{…}", removed[0], added[0])
        return
    yield from (Pair("", part, None) for part in sorted(removed, key=str))
    yield from (Pair("", None, part) for part in sorted(added, key=str))
