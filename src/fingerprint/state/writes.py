"""Finds a call's writes, and proves that they cover every difference between two graphs."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.graph import Graph
from ..hashing.node import Node, join
from ..hashing.scalars import SCALARS, encode
from ..rules.files import CONTENT
from ..rules.generators import handle_of
from ..rules.reading import ABSENT, state_of
from . import containers, memory_files, natives
from .draw_hooks import untapped
from .survey import Ident, Survey, nodes_below
from .variables import HOLDERS, WHOLE_OBJECTS, Variable, is_the_projects, omitted, variables

_PLAIN = frozenset({kinds.CALL, kinds.FUNCTION, kinds.CODE, kinds.TUPLE, kinds.MODULE})
_NOT_READ = frozenset({kinds.INERT, kinds.UNREADABLE, kinds.RULED})
_FILES = frozenset(cls.__name__ for cls in memory_files.CLASSES)


class Assignment(NamedTuple):
    variable: Variable
    node: Node | None  # that holds it, or None if it is in no key
    value: Any
    in_place: bool = False  # the value is new content for the dict that it holds


class Edit(NamedTuple):
    """A write to a container, a generator, a counter, a small array or a file in memory."""

    node: Node
    target: Any
    action: str
    value: Any


class Uncovered(NamedTuple):
    path: str
    name: str  # what `ignore=` would call it
    slot: int
    is_open: bool = True  # the name may still get an attribute


class Writes:
    """Made before the call. `compare` is for afterwards."""

    def __init__(
        self, survey: Survey, overlooked: dict[Ident, Variable], blind: list[Variable]
    ) -> None:
        self._survey, self._subjects = survey, survey.subjects
        self._blind = [(variable, variable.get()) for variable in blind]
        self._values = [(node, v, v.get()) for node, _, v in survey.held if v.where != "local"]
        self._contents: list[tuple[Node, Any, Any]] = []
        self._states: list[tuple[Node, Any, dict[str, Any]]] = []
        self._files: list[tuple[Node, Any, Any]] = []
        self._natives: dict[Node, Any] = {}
        self._rewritten: list[tuple[Variable, bool]] = []
        self._nested: dict[Node, list[Any]] = {}
        self._overlooked = {id(variable.seen()) for variable in overlooked.values()}
        for node, subject in self._subjects.items():
            if node.kind in WHOLE_OBJECTS:
                self._states.append((node, subject, _attributes(subject)))
            if node.kind not in _PLAIN and containers.base_of(subject):
                self._contents.append((node, subject, containers.content(subject)))
            if issubclass(type(subject), memory_files.CLASSES) and node.kind not in _NOT_READ:
                with contextlib.suppress(ValueError):  # it is closed
                    self._files.append((node, subject, memory_files.state(subject)))
            if node.kind != kinds.VIEW and (native := natives.state(subject)):
                self._natives[node] = native
            if node.bulk is not None:
                self._nested[node] = containers.nested(node)
        self.assignments: dict[Ident, Assignment] = {}
        self.edits: dict[int, Edit] = {}
        self.uncovered: list[Uncovered] = []
        self.unassigned: list[Variable] = []  # or else assigned the very object that they held

    def watched(self) -> Iterator[Any]:
        """What identifies each thing that could be written."""
        yield from self._survey.nodes_of
        yield from (variable.ident for _, variable, _ in self._values)
        yield from (variable.ident for variable, _ in self._blind)

    def any(self) -> bool:
        return bool(self.assignments or self.edits or self.uncovered)

    def nested(self) -> dict[Node, list[Any]]:
        return self._nested

    def rewrite(self, variable: Variable, in_place: bool) -> None:
        """The key holds a first value for it, so all that it holds now is written."""
        self._rewritten.append((variable, in_place))

    def _holder_of(self, variable: Variable) -> Node | None:
        survey = self._survey
        nodes = [node for node, _, other in survey.held if other.ident == variable.ident]
        nodes += (n for n in survey.nodes_of.get(id(variable.holder), ()) if n.kind in HOLDERS)
        return nodes[0] if nodes else None

    def compare(self, after: Graph, skip: set[Ident], rebuild: Callable[[Any], Graph]) -> None:
        """`skip` are the overlooked variables. `rebuild` makes a graph of more objects."""
        self.assignments, self.edits, self.uncovered, self.unassigned = {}, {}, [], []
        for variable, old in self._blind:
            if variable.ident in skip:
                continue
            new = variable.get()
            if new is old:
                self.unassigned.append(variable)
            else:
                self.assignments[variable.ident] = Assignment(variable, None, new)
        for node, variable, old in self._values:
            self._note(node, variable, old, skip)
        for variable, in_place in self._rewritten:
            holder, value = self._holder_of(variable), variable.seen()
            self.assignments[variable.ident] = Assignment(variable, holder, value, in_place)
        root = self._survey.graph.root
        if after.root.digest == root.digest and not (self.assignments or self._contents):
            return
        self._after: dict[Node, Any] = dict(after.subjects)
        self._now: dict[int, list[Node]] = {}
        for node, subject in self._after.items():
            self._now.setdefault(id(subject), []).append(node)
        self._find_attributes(skip)
        for node, subject, old in self._contents:
            if id(subject) in self._now or id(subject) not in self._overlooked:
                if write := containers.difference(old, subject):
                    self.edits[id(subject)] = Edit(node, subject, *write)
        for node, file, old in self._files:
            if file.closed:
                self.uncovered.append(Uncovered(*self._survey.names_above(node), -1))
            elif moved := memory_files.difference(old, file):
                self.edits[id(file)] = Edit(node, file, "seek", moved)
        self._rebuild = rebuild
        self._seen: set[tuple[Node, Node | None, int]] = set()
        self._todo: list[tuple[Node, Node | None, Uncovered]] = []
        self._parts(root, after.root, Uncovered("", "", -1))
        self._compare_pending()
        for variable, _ in self._rewritten:
            self.edits.pop(id(variable.seen()), None)

    def _note(self, node: Node, variable: Variable, old: Any, skip: set[Ident]) -> None:
        new = variable.get()
        if variable.ident not in skip and not _same(old, new):
            self.assignments.setdefault(variable.ident, Assignment(variable, node, new))

    def _find_attributes(self, skip: set[Ident]) -> None:
        """If an object's key has moved, so may the attributes that its rule leaves out."""
        for node, subject, old in self._states:
            new = _attributes(subject)
            if len(new) == len(old) and all(map(operator.is_, new.values(), old.values())):
                continue
            names = [n for n in new | old if not _same(old.get(n, ABSENT), new.get(n, ABSENT))]
            labels = {
                label for n in [node, *self._now.get(id(subject), ())] for label in n.labels or ()
            }
            names = [name for name in names if name not in omitted(node)]
            if any(
                (f".{name}" in labels or name == "__class__") and (id(subject), name) not in skip
                for name in names
            ):
                for name in names:
                    self._note(node, Variable("attr", subject, name), old.get(name, ABSENT), skip)

    def _compare_pending(self) -> None:
        while self._todo:
            detached = []
            while self._todo:
                old, new, where = self._todo.pop()
                if (old, new, where.slot) not in self._seen:
                    self._seen.add((old, new, where.slot))
                    if new is not None:
                        self._pair(old, new, where)
                    elif not self._follow(old, where):
                        detached.append((old, where))
            if detached:  # the program may still hold them, so they must be as they were too
                graph = self._rebuild(tuple((self._subjects[old],) for old, _ in detached))
                self._after.update(graph.subjects)
                self._pair_detached(detached, graph)

    def _pair_detached(self, detached: list[tuple[Node, Uncovered]], graph: Graph) -> None:
        if graph.root.bulk is not None:  # all are plain data
            for old, where in detached:
                alone = self._rebuild(self._subjects[old])
                self._after.update(alone.subjects)
                self._todo.append((old, alone.root, where))
            return
        for (old, where), holder in zip(detached, graph.root.values, strict=True):
            new = holder.values[0]
            if type(new) is Node:
                self._todo.append((old, new, where))

    def _follow(self, old: Node, where: Uncovered) -> bool:
        """Find an object again that a written variable or container held. False if it has left."""
        if old.kind == kinds.VIEW or old not in self._subjects:
            self._let_go(old.values, where)
            return True
        now = [
            node for node in self._now.get(id(self._subjects[old]), ()) if node.kind != kinds.VIEW
        ]
        if now and all(node.digest != old.digest for node in now):
            self._todo.append((old, now[0], where))
        return bool(now) or old.kind in (kinds.FUNCTION, kinds.CLASS, kinds.MODULE)

    def _let_go(self, parts: list[Any], where: Uncovered) -> None:
        self._todo += ((part, None, where) for part in parts if type(part) is Node)

    def _pair(self, old: Node, new: Node, where: Uncovered) -> None:
        if old.digest == new.digest or old.kind in _FILES:
            return
        subject = self._subjects.get(old, ABSENT)
        same_object = subject is self._after.get(new)
        if same_object and old.kind != kinds.VIEW and (handle := handle_of(type(subject))):
            self.edits[id(subject)] = Edit(old, subject, "advance", handle.get(subject))
        elif same_object and (write := self._native_write(old, where)):
            self.edits[id(subject)] = Edit(old, subject, *write)
        elif same_object and old.bulk is not None:
            self._bulk(old, subject)
        elif same_object and id(subject) in self.edits and old.kind != kinds.VIEW:
            self._let_go(old.values, where)
        elif old.kind == kinds.VIEW and (id(subject), "__class__") in self.assignments:
            self._let_go(old.values, where)  # its new class is looked at in another way
        elif (old.kind, old.data, old.unordered) == (new.kind, new.data, new.unordered):
            self._parts(old, new, where)
        else:
            self.uncovered.append(where)

    def _native_write(self, node: Node, where: Uncovered) -> tuple[str, Any] | None:
        """Not for an argument, which a hit may return as a copy."""
        if node not in self._natives or where.slot > 0:
            return None
        return natives.write(self._natives[node], self._subjects[node], self._subjects.values())

    def _bulk(self, old: Node, subject: Any) -> None:
        """Which of the containers in bulk data changed is not known, so all are written."""
        if not self._nested[old]:
            return
        if id(subject) in self.edits:
            before = next(content for node, _, content in self._contents if node is old)
            if self._rebuild(before).root.digest == old.digest:
                return
        for item in self._nested[old]:
            self.edits[id(item)] = Edit(old, item, "replace", containers.content(item))

    def _parts(self, old: Node, new: Node, where: Uncovered) -> None:
        if old.unordered:  # its members are found again by identity
            if old.own != new.own:
                self.uncovered.append(where)
            self._let_go(old.values, where)
            return
        held, held_now = _held(old, self._subjects), _held(new, self._after)
        first = self._unwritten(old, held)
        second = self._unwritten(new, held_now)
        for position in held.keys() - set(first):
            self._let_go([old.values[position]], self._step(where, old, position, held))
        if _labels(old, first) != _labels(new, second):
            self.uncovered.append(where)
            return
        for position, other in zip(first, second, strict=True):
            one, two = old.values[position], new.values[other]
            if _same(one, two) or (type(one) is type(two) is Node and one.digest == two.digest):
                continue
            if not old.keyed and old.labels and old.labels[position] == CONTENT:
                continue  # the watch on inputs judges files
            if type(one) is type(two) is Node:
                self._todo.append((one, two, self._step(where, old, position, held)))
            else:
                self.uncovered.append(self._step(where, old, position, held))

    def _unwritten(self, node: Node, held: dict[int, Variable]) -> list[int]:
        """The positions of a node's parts, less those of variables that were assigned."""
        written = {n for n, variable in held.items() if variable.ident in self.assignments}
        return [position for position in range(len(node.values)) if position not in written]

    def _step(
        self, where: Uncovered, node: Node, position: int, held: dict[int, Variable]
    ) -> Uncovered:
        label, variable = node.label(position), held.get(position)
        path = join(where.path, label)
        if node.kind == kinds.CALL:
            return Uncovered(label, label or "self", position)
        if node.kind == kinds.METHOD and label == "self" and where.name and where.is_open:
            name = f"{where.name}.__self__" if where.path else "self"
        elif label in ("class", "base"):
            name = ""
        elif variable and variable.where != "attr":
            name = self._survey.spelled(variable)
        elif variable and where.name and where.is_open and is_the_projects(variable.holder):
            name = f"{where.name}.{variable.name}"
        else:  # inside a library's object or a container, which can only be ignored whole
            name = where.name if where.path or not label else ""
            return Uncovered(path, name, where.slot, where.is_open and not label)
        return Uncovered(path, name, where.slot)

    def leave_out(self, part: Node) -> None:
        """Forget the writes to one argument."""
        below = set(nodes_below([part]))
        self.edits = {key: edit for key, edit in self.edits.items() if edit.node not in below}
        self.assignments = {k: a for k, a in self.assignments.items() if a.node not in below}


def _attributes(obj: Any) -> dict[str, Any]:
    """With its class, which an object that loads itself on first use may swap."""
    return state_of(obj) | {"__class__": type(obj)}


def _held(node: Node, subjects: Mapping[Node, Any]) -> dict[int, Variable]:
    if node not in subjects:
        return {}
    found = dict(variables(node, subjects[node]))
    if node.kind in WHOLE_OBJECTS and node.labels and node.labels[0] == "class":
        found[0] = Variable("attr", subjects[node], "__class__")
    return found


def _labels(node: Node, positions: list[int]) -> list[Any]:
    return positions if node.labels is None else [node.labels[n] for n in positions]


def _same(old: Any, new: Any) -> bool:
    if old is new or untapped(old) is untapped(new):
        return True
    return type(old) is type(new) and type(old) in SCALARS and encode(old) == encode(new)
