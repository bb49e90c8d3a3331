"""The iterative walk that turns an object into a graph of digested nodes.

Each object is expanded once. Cycles are found with Tarjan's algorithm as the walk goes.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from . import cycles, kinds
from .blame import blame
from .errors import UnhashableError
from .limits import DEEPEST, RECIPES, EndlessError, Limits
from .node import Deferred, Editor, Hidden, IfReadable, Ignoring, Node, labelled
from .pickler import KeyPickler
from .pins import Pin, pins
from .scalars import combine, leaf

_BARE = frozenset({list, tuple, dict})


class Scope:
    """What the way to an object changes about its node."""

    def __init__(self, walk: Walk, ordered: bool, ignored: frozenset[Hashable]) -> None:
        self.ordered = ordered  # the order of a dict counts
        self.ignored = ignored  # captured variables to leave out
        self.editors: list[Editor] = [item for item in ignored if callable(item)] if ignored else []
        if walk.editor:
            self.editors.append(walk.editor)
        self.revealed = walk.revealed
        self.pickler = walk.pickler
        self.notes = walk.notes
        self.nodes: dict[Hashable, Node] = {}
        self._upsets = walk.upsets
        self._frames = walk.frames

    def start_again(self) -> None:
        """Say that what the walk has read so far may have changed."""
        self._upsets.append(True)

    def way(self) -> list[Node]:
        """The nodes above the object that is being described."""
        return [frame.node for frame in self._frames]


class _Frame:
    __slots__ = ("depth", "low", "node", "optional", "position", "scope", "todo")

    def __init__(self, node: Node, scope: Scope, depth: int, optional: bool) -> None:
        self.node = node
        self.scope = scope
        self.optional = optional
        self.todo = iter(node.children)
        self.position = 0  # of the part being visited
        self.depth = depth  # its place among the unfinished nodes
        self.low = depth + 1  # the earliest unfinished node that it reaches

    def edge(self) -> tuple[Node, int]:
        return self.node, self.position


class Walk:
    """One pass over one object.

    With `lenient`, an unreadable object is described by its identity and its error is kept. The
    digests then tell whether something changed in this process, and must never become a key.
    """

    def __init__(
        self,
        name: str,
        revealed: frozenset[str],
        lenient: bool = False,
        editor: Editor | None = None,
        pickler: KeyPickler | None = None,
    ) -> None:
        self.editor = editor
        # With an editor, the object behind each node, in the order of the walk.
        self.subjects: dict[Node, Any] = {}
        self.name, self.revealed, self.lenient = name, revealed, lenient
        self.pickler = pickler or KeyPickler()
        self.mentions: set[str] = set()
        self.hidden: set[str] = set()
        self.errors: list[UnhashableError] = []
        self.upsets: list[bool] = []  # not empty if a rule asked to start again; scopes share it
        self._scopes: dict[tuple[bool, frozenset[Hashable]], Scope] = {}
        self._alive: list[Any] = []  # nodes are found by id, which must not be reused
        self.frames: list[_Frame] = []
        self.notes: dict[Any, Any] = {}  # what rules work out once for each walk
        self._unfinished: list[Node] = []
        self._places: dict[Node, int] = {}
        self._limits = Limits()
        self._optional: set[tuple[Node, int]] = set()  # the parts that may be unreadable
        self._failures: dict[Node, tuple[Exception, Any]] = {}
        self._subject: Any = None  # the object last described, and so the one to blame

    def run(self, obj: Any, ordered: bool) -> Node:
        top = Node(kinds.TOP, [obj], labels=[""])
        top.children = [0]
        self.frames.append(_Frame(top, self._scope(ordered, frozenset()), -1, False))
        while self.frames:
            try:
                self._advance()
            except MemoryError:
                raise
            except Exception as error:
                self._recover(error)
        if self._failures:
            self._check_failures(top)
        root: Node = top.values[0]
        return root

    def is_only_rules(self) -> bool:
        """After `run`: whether each node is just what a rule said about its object alone."""
        if self._failures or self.notes or self.upsets or self.revealed & self.hidden:
            return False
        if any(callable(item) for _, ignored in self._scopes for item in ignored):  # an editor
            return False
        return not any(id(obj) in pins for obj in self._alive)

    def take_over(self, other: Walk) -> None:
        """Before `run`: start with the nodes of a finished walk, which must outlive this one."""
        for key, scope in other._scopes.items():
            self._scope(*key).nodes.update(scope.nodes)
        self.subjects.update(other.subjects)
        self.mentions |= other.mentions
        self.hidden |= other.hidden

    def _advance(self) -> None:
        """Go on until the stack is empty, or a part cannot be read."""
        frames, visit = self.frames, self._visit
        while frames:
            frame = frames[-1]
            values = frame.node.values
            for position in frame.todo:
                value = values[position]
                if type(value) is Node and value.digest:
                    continue
                frame.position = position
                values[position] = visit(value, frame)
                if frames[-1] is not frame:
                    break
            else:
                self._pop()

    def _scope(self, ordered: bool, ignored: frozenset[Hashable]) -> Scope:
        found = self._scopes.get((ordered, ignored))
        if found is None:
            found = self._scopes[ordered, ignored] = Scope(self, ordered, ignored)
        return found

    def _visit(self, value: Any, parent: _Frame) -> Node:
        """The node for a value. A new one with children goes on the stack."""
        scope, optional = parent.scope, parent.optional
        aliases: list[tuple[Scope, Hashable]] = []
        subject = value
        while (cls := type(value)) is not Node:
            if not scope.ordered and cls not in _BARE:
                scope = self._scope(True, scope.ignored)
            if cls is IfReadable:
                value, optional = value.value, True
                self._optional.add(parent.edge())
                continue
            if cls is Ignoring:
                value, scope = value.value, self._scope(True, scope.ignored | value.variables)
                continue
            ident = (value.rule, id(value.target), value.detail) if cls is Deferred else id(value)
            known = scope.nodes.get(ident)
            if known is not None and known.digest and not aliases:
                return known
            if known is not None and (known.digest or known in self._places):
                value = known
                break
            aliases.append((scope, ident))
            self._alive.append(value)
            self._subject = subject = value.target if cls is Deferred else value
            pin = pins.get(id(value))
            pinned = self._pinned(value, pin, scope) if pin else None
            value = pinned or self.pickler.describe(value, scope)
        node: Node = value
        for owner, alias in aliases:
            owner.nodes[alias] = node
        if self.editor and aliases:
            self.subjects.setdefault(node, subject)
        if node.digest:
            return node
        if node in self._places:
            parent.low = min(parent.low, self._places[node])
            return node
        if node.mentions:
            self.mentions |= node.mentions
        if node.hides:
            self._reveal(node, node.hides, subject)
        for editor in scope.editors:
            editor(node, subject)
        self.pickler.digest_node(node)
        if self._limits.is_deep:
            self._limits.read(node, subject)
        if node.children:
            node.cls = type(subject)
            self._push(node, scope, optional)
        else:
            node.digest = node.own
        return node

    def _pinned(self, obj: Any, pin: Pin, scope: Scope) -> Node | None:
        if not pin.stand_in and (self.revealed & pin.hidden):
            return None  # the pinned node lacks a part that this key needs
        self.mentions |= pin.mentions
        if pin.stand_in:
            # The object was built from the stand-in as it was then. It may also follow the
            # stand-in as it is now, so both count.
            parts = {"class": type(obj), "pin": pin.held, "pin now": IfReadable(pin.stand_in[0])}
            return labelled(kinds.PINNED, parts, name=type(obj).__name__)
        self.hidden |= pin.hidden
        return pin.held if scope.ordered else pin.bare

    def _reveal(self, node: Node, hides: Hidden, subject: Any) -> None:
        self.hidden.update(hides)
        if not self.revealed.isdisjoint(hides):
            for name in sorted(self.revealed.intersection(hides)):
                label = f".{name}" if name.isidentifier() else name
                node.add(label, hides[name](subject))

    def _push(self, node: Node, scope: Scope, optional: bool) -> None:
        if len(self.frames) > DEEPEST:
            raise EndlessError(f"it is nested more than {DEEPEST:,} levels deep")
        if node.kind in RECIPES:
            self._limits.enter_recipe()
        self._places[node] = depth = len(self._unfinished)
        self._unfinished.append(node)
        self.frames.append(_Frame(node, scope, depth, optional))

    def _pop(self) -> None:
        frame = self.frames.pop()
        if not self.frames:  # the top, which only holds the root
            return
        node = frame.node
        if node.kind in RECIPES:
            self._limits.leave_recipe()
        if frame.low > frame.depth:
            del self._places[self._unfinished.pop()]
            values = node.values
            node.digest = combine(node, [values[n].digest for n in node.children])
        elif frame.low == frame.depth:
            cycles.seal(self._release(frame.depth))
        else:
            self.frames[-1].low = min(self.frames[-1].low, frame.low)

    def _release(self, depth: int) -> list[Node]:
        nodes = self._unfinished[depth:]
        del self._unfinished[depth:]
        for node in nodes:
            del self._places[node]
        return nodes

    def _recover(self, error: Exception) -> None:
        """Raise, or leave a mark in the place of an object that may go unread."""
        frame, culprit = self.frames[-1], self._subject
        node, position = frame.edge()
        optional = frame.optional or (node, position) in self._optional
        if isinstance(error, EndlessError) or not (optional or self.lenient):
            raise blame(error, culprit, self.name, [frame.edge() for frame in self.frames])
        mark = leaf(kinds.UNREADABLE, None if optional else id(culprit))
        node.values[position] = mark
        self._failures[mark] = error, culprit

    def _check_failures(self, top: Node) -> None:
        """An object first met as an optional part may also be a part that is needed."""
        ways: dict[Node, tuple[Node, int] | None] = {top: None}
        todo = [top]
        for node in todo:
            for position in node.children:
                child = node.values[position]
                if child not in ways and (node, position) not in self._optional:
                    ways[child] = node, position
                    todo.append(child)
        for mark in (node for node in todo if node in self._failures):
            error, mark.source = self._failures[mark]
            trail, way = [], ways[mark]
            while way:
                trail.append(way)
                way = ways[way[0]]
            self.errors.append(blame(error, mark.source, self.name, trail[::-1]))
            if not self.lenient:
                raise self.errors[0]
