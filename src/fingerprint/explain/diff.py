"""Finds the root causes of a difference between two snapshots.

The graphs are compared breadth first, so each cause is reported by its shortest path.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.graph import build
from ..hashing.node import join
from ..rules.traces import TRACES
from . import wording
from .flat import FlatNode, Leaf
from .matching import Pair, Part, Side, pairs, reordered
from .result import Change, Diff
from .snapshot import Snapshot, from_graph

NO_VALUES = "text and code were saved as digests; save with --values or values=True to see more"

# Parts that a class or a tokenizer works out from its other parts.
_ECHOES = {
    kinds.CLASS: re.compile("|".join(rf"\.{name}" for name in TRACES.class_echoes)),
    kinds.OBJECT: re.compile("|".join(rf"\.{name}" for name in TRACES.instance_echoes)),
    kinds.TOKENIZER: re.compile(r"\.(tokens_trie|_?added_tokens_encoder|decoder|ids_to_tokens)"),
    kinds.FRAME: re.compile(r"\.columns"),
    kinds.DATASET: re.compile(r"\.features|\.format"),
    kinds.TABLE: re.compile("fields"),
}
_FIELD_TABLES = tuple(f".{name}" for name in TRACES.field_tables)
_SILENT_LABELS = ("pin", "pin now", "library")
# A change to one of these explains a change to all the values beside it.
_SHAPES = (".shape", ".dtype", ".type", ".num_rows", ".size", ".mode")

_HAVE_ATTRIBUTES = (kinds.OBJECT, kinds.VIEW, kinds.CLASS, kinds.MODULE, kinds.REDUCED)


class _Step(NamedTuple):
    path: str
    old: int
    new: int
    owner: Hashable = None  # the nearest node above that has echoes
    echo: str = ""  # the label of the echo that this lies in


class _Found(NamedTuple):
    change: Change
    step: _Step
    weak: bool  # explained by any other change
    reader: str  # the code of the function that holds the changed variable


def diff(old: Any, new: Any, /, *, dict_order: bool = False) -> Diff:
    """Why two keys differ. Each side is an object or a `Snapshot`."""
    # Two live objects are compared in more detail than a file has room for.
    to_save = isinstance(old, Snapshot) or isinstance(new, Snapshot)

    def as_snapshot(side: Any) -> Snapshot:
        if isinstance(side, Snapshot):
            return side
        return from_graph(build(side, ordered=dict_order), to_save=to_save)

    first, second = as_snapshot(old), as_snapshot(new)
    if first.key == second.key:
        return Diff(second.name, first.key, second.key)
    comparison = _Comparison(first, second)
    changes = tuple(comparison.run())
    notes = (NO_VALUES,) if comparison.lacks_values else ()
    return Diff(second.name, first.key, second.key, changes, notes)


class _Comparison:
    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.old, self.new = old._nodes, new._nodes
        self.pythons = old._python, new._python
        self.name = new.name
        self.todo = deque([_Step(new.name, 0, 0)])
        self.seen = {(0, 0)}
        self.found: list[_Found] = []
        self.lacks_values = False

    def run(self) -> list[Change]:
        while self.todo:
            self._compare(self.todo.popleft())
        before, after = self.pythons
        changes = _root_causes([f for f in self.found if before == after or not f.step.echo])
        if before != after and (not changes or any(c.kind == "code" for c in changes)):
            # All bytecode differs between Pythons, so an edit cannot be told from the upgrade.
            python = Change(self.name, "python", f"Python {before} → {after}", before, after)
            changes = [python, *(change for change in changes if change.kind != "code")]
        return changes or [Change(self.name, "content", "the same parts are linked differently")]

    def _report(self, step: _Step, change: Change, weak: bool = False) -> None:
        flat = self.new[step.new]
        reader = ""
        if flat.kind == kinds.FUNCTION and flat.parts:
            reader = _resolve(flat.parts[0], self.new).digest
        self.found.append(_Found(change, step, weak, reader))

    def _compare(self, step: _Step) -> None:
        old, new, path = self.old[step.old], self.new[step.new], step.path
        if old.digest == new.digest:
            return
        if old.kind != new.kind or kinds.VIEW in (old.kind, new.kind):
            if self._unwrap(step, old, new):
                return
        if old.kind != new.kind and kinds.VIEW not in (old.kind, new.kind):
            if {old.kind, new.kind} == {kinds.DICT, kinds.VOCABULARY}:
                self._report(step, wording.bulk_change(path, old, new))
            else:
                self._report(step, wording.replaced(path, old, new))
        elif old.kind == kinds.CODE:
            same_python = self.pythons[0] == self.pythons[1]
            if same_python and None in (old.operands, new.operands):
                self.lacks_values = True
            self._report(step, wording.code_change(path, old, new))
        elif old.kind == kinds.LIBRARY:
            self._report(step, wording.library_change(path, old, new))
        elif old.sums or new.sums:
            self._summed(step, Side(old, self.old), Side(new, self.new))
        elif old.name != new.name and old.kind != kinds.VIEW and old.name and new.name:
            self._report(step, wording.replaced(path, old, new))
        else:
            if old.data != new.data and old.kind == new.kind:
                self._report(step, wording.opaque_change(path, old, new), weak=bool(new.parts))
            self._parts(step, Side(old, self.old), Side(new, self.new))

    def _summed(self, step: _Step, old: Side, new: Side) -> None:
        """Containers too long to list. Code in them is listed all the same, and may explain it."""
        code = list(pairs(old, new)) if old.flat.sums and new.flat.sums else []
        code = [pair for pair in code if None not in (pair.old, pair.new) and self._differ(pair)]
        for pair in code:
            self._pair(step, pair, new.flat, False)
        weak = bool(code) or old.flat.sums == new.flat.sums
        self._report(step, wording.bulk_change(step.path, old.flat, new.flat), weak)

    def _is_generated(self, pair: Pair) -> bool:
        """Whether a part is a method that was generated from a class's fields."""
        flat = None if pair.new is None else _resolve(pair.new, self.new)
        for _ in range(3):  # past a wrapper, to the function's code
            if not isinstance(flat, FlatNode) or not flat.parts or flat.kind == kinds.CODE:
                break
            flat = _resolve(flat.parts[-1 if flat.kind == kinds.LIBRARY_FUNCTION else 0], self.new)
        return isinstance(flat, FlatNode) and flat.where.startswith(TRACES.generated_files)

    def _unwrap(self, step: _Step, old: FlatNode, new: FlatNode) -> bool:
        """Look through a view that holds all of an object, if the other side has no such view."""
        old_inner, new_inner = _viewed(old), _viewed(new)
        if (old_inner is None) == (new_inner is None):
            return False
        first = step.old if old_inner is None else old_inner
        second = step.new if new_inner is None else new_inner
        self._pair(step, Pair("", first, second), new, True)
        return True

    def _parts(self, step: _Step, old: Side, new: Side) -> None:
        flat = new.flat
        if reordered(old, new) and flat.kind not in (kinds.FUNCTION, kinds.VIEW):
            self._report(step, Change(step.path, "order", wording.REORDERED))
            if flat.labels is None:
                return
        matched = list(pairs(old, new))
        reshaped = [p for p in matched if p.label in _SHAPES and self._differ(p)]
        if reshaped and flat.kind not in _HAVE_ATTRIBUTES:
            matched = reshaped
        # What code reads follows from the code.
        follows = kinds.VIEW in (old.flat.kind, flat.kind) or (
            flat.kind == kinds.FUNCTION and any(map(self._differ, matched[:1]))
        )
        echoes = _ECHOES.get(flat.kind)
        if echoes and not step.echo:
            step = step._replace(owner=(step.old, step.new), echo="")
        for pair in matched:
            is_special = flat.kind == kinds.CLASS and pair.label.startswith(".__")
            is_echo = echoes is not None and echoes.fullmatch(pair.label)
            echo = pair.label if is_echo or (is_special and self._is_generated(pair)) else step.echo
            self._pair(step._replace(echo=echo), pair, flat, follows)

    def _differ(self, pair: Pair) -> bool:
        if pair.old is None or pair.new is None:
            return True
        return _resolve(pair.old, self.old).digest != _resolve(pair.new, self.new).digest

    def _pair(self, step: _Step, pair: Pair, parent: FlatNode, follows: bool) -> None:
        if not self._differ(pair):
            return
        old = None if pair.old is None else _resolve(pair.old, self.old)
        new = None if pair.new is None else _resolve(pair.new, self.new)
        renamed = isinstance(old, FlatNode) and isinstance(new, FlatNode) and old.name != new.name
        path = _extend(step.path, pair.label, None if renamed else new or old)
        self.lacks_values |= pair.label.startswith("[#")
        if old is None or new is None:
            part = old or new
            assert part is not None
            self.lacks_values |= isinstance(part, Leaf) and part.text is None and not follows
            change = wording.presence(path, "added" if old is None else "removed", part)
            self._report(step, change, weak=follows)
        elif isinstance(old, Leaf) and isinstance(new, Leaf):
            self.lacks_values |= None in (old.text, new.text)
            if parent.kind == kinds.PATTERN:
                self._report(step, wording.leaf_change(step.path, old, new, f"{pair.label} "))
            else:
                self._report(step, wording.leaf_change(path, old, new))
        elif isinstance(pair.old, Leaf) or isinstance(pair.new, Leaf):
            self._report(step, wording.replaced(path, old, new))
        elif (pair.old, pair.new) not in self.seen:
            assert pair.old is not None and pair.new is not None
            self.seen.add((pair.old, pair.new))
            following = step._replace(path=path, old=pair.old, new=pair.new)
            # An unnamed part is no step further from the root.
            if pair.label:
                self.todo.append(following)
            else:
                self.todo.appendleft(following)


def _resolve(part: Part, nodes: list[FlatNode]) -> Leaf | FlatNode:
    return part if isinstance(part, Leaf) else nodes[part]


def _viewed(flat: FlatNode) -> Part | None:
    """The object in a view that holds all of it."""
    holds_all = flat.kind == kinds.VIEW and flat.labels and flat.labels[0] == ""
    return flat.parts[0] if holds_all else None


def _extend(path: str, label: str, part: Leaf | FlatNode | None) -> str:
    if len(path) > 400:
        path = f"{path[:100]}…{path[-100:]}"
    if label in ("class", "metaclass", "base"):
        if isinstance(part, FlatNode) and part.kind == kinds.CLASS:
            label = part.name
    return path if label in _SILENT_LABELS else join(path, label)


def _root_causes(found: list[_Found]) -> list[Change]:
    strong = [item for item in found if not item.weak] or found
    explained = {item.step.owner for item in strong if not item.step.echo}
    said = {(item.step.owner, _gist(item.change)) for item in strong if not item.step.echo}
    changes: dict[Hashable, Change] = {}
    readers: set[Hashable] = set()
    echoes_last = sorted(strong, key=lambda item: item.step.echo not in ("", *_FIELD_TABLES))
    for change, step, _, reader in echoes_last:
        if step.echo:
            if (step.owner, _gist(change)) in said:
                continue
            if step.owner in explained and step.echo not in _FIELD_TABLES:
                continue
            if step.echo in _FIELD_TABLES:
                explained.add(step.owner)
            said.add((step.owner, _gist(change)))
        # One variable that several functions read, or one library that several objects come from.
        place = "" if change.kind == "library" else change.path.rpartition(" → ")[2]
        # Two closures with the same code, though, each have a variable of their own.
        cause: Hashable = place, change.message
        twin = reader and (cause, reader) in readers
        readers.add((cause, reader))
        changes.setdefault((cause, change.path) if twin else cause, change)
    return list(changes.values())


def _gist(change: Change) -> str:
    if change.kind in ("added", "removed"):
        return " ".join([change.kind, *re.findall(r"\w+", change.path)[-1:]])
    return change.message
