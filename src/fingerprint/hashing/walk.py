"""The iterative walk that turns an object into a graph of digested nodes.

Each object is expanded once. Cycles are found with Tarjan's algorithm as the walk goes.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from . import cycles
from .blame import blame
from .errors import UnhashableError
from .node import Deferred, IfReadable, Ignoring, Node, record
from .pickler import KeyPickler
from .pins import Pin, pins
from .scalars import begin, combine

DEEPEST = 100_000
# A `__reduce__` or a rule can make new objects for ever. Once this many of them are nested, the
# walk has an allowance of bytes, with a flat charge for each node.
_NESTED_RECIPES = 64
_ALLOWANCE = 256 << 20
_NODE_CHARGE = 2048
_RECIPES = frozenset({"reduced", "ruled"})

_BARE = frozenset({list, tuple, dict})


class Scope:
    """What the way to an object changes about its node."""

    def __init__(self, walk: Walk, ordered: bool, ignored: frozenset[Hashable]) -> None:
        self.ordered = ordered  # the order of a dict counts
        self.ignored = ignored  # captured variables to leave out
        self.revealed = walk.revealed
        self.pickler = walk.pickler
        self.nodes: dict[Hashable, Node] = {}


class _Frame:
    __slots__ = ("depth", "low", "next", "node", "optional", "scope")

    def __init__(self, node: Node, scope: Scope, depth: int, optional: bool) -> None:
        self.node, self.scope, self.optional = node, scope, optional
        self.next = 0  # the child to visit
        self.depth = depth  # its place among the unfinished nodes
        self.low = depth + 1  # the earliest unfinished node that it reaches


class Walk:
    """One pass over one object.

    With `lenient`, an unreadable object is described by its identity and its error is kept. The
    digests then tell whether something changed in this process, and must never become a key.
    """

    def __init__(self, name: str, revealed: frozenset[str], lenient: bool = False) -> None:
        self.name, self.revealed, self.lenient = name, revealed, lenient
        self.pickler = KeyPickler()
        self.mentions: set[str] = set()
        self.hidden: set[str] = set()
        self.errors: list[UnhashableError] = []
        self._scopes: dict[tuple[bool, frozenset[Hashable]], Scope] = {}
        self._alive: list[Any] = []  # nodes are found by id, which must not be reused
        self._frames: list[_Frame] = []
        self._unfinished: list[Node] = []
        self._places: dict[Node, int] = {}
        self._recipes = 0
        self._spent = 0
        self._subject: Any = None  # the object last described, and so the one to blame

    def run(self, obj: Any, ordered: bool) -> Node:
        top = Node("top", [obj], labels=[""])
        begin(top)
        if not top.children:
            top.digest = top.own
            return top
        frames = self._frames
        self._push(top, self._scope(ordered, frozenset()), False)
        while frames:
            frame = frames[-1]
            if frame.next == len(frame.node.children):
                self._pop()
                continue
            position = frame.node.children[frame.next]
            frame.next += 1
            try:
                frame.node.values[position] = self._visit(frame.node.values[position], frame)
            except MemoryError:
                raise
            except Exception as error:
                self._recover(error)
        root: Node = top.values[0]
        return root

    def _scope(self, ordered: bool, ignored: frozenset[Hashable]) -> Scope:
        if (ordered, ignored) not in self._scopes:
            self._scopes[ordered, ignored] = Scope(self, ordered, ignored)
        return self._scopes[ordered, ignored]

    def _visit(self, value: Any, parent: _Frame) -> Node:
        """The node for a value. A new one with children goes on the stack."""
        scope, optional = parent.scope, False
        aliases: list[tuple[Scope, Hashable]] = []
        subject = value
        while (cls := type(value)) is not Node:
            if not scope.ordered and cls not in _BARE:
                scope = self._scope(True, scope.ignored)
            if cls is IfReadable:
                value, optional = value.value, True
                continue
            if cls is Ignoring:
                value, scope = value.value, self._scope(True, scope.ignored | value.variables)
                continue
            ident = (value.rule, id(value.target), value.detail) if cls is Deferred else id(value)
            known = scope.nodes.get(ident)
            if known is not None and (known.digest or known in self._places):
                value = known
                break
            aliases.append((scope, ident))
            self._alive.append(value)
            self._subject = subject = value.target if cls is Deferred else value
            try:
                value = self._describe(value, scope)
            except Exception:
                if not optional:
                    raise
                return _unreadable()
        node: Node = value
        for owner, ident in aliases:
            owner.nodes[ident] = node
        if node.digest:
            return node
        if (place := self._places.get(node)) is not None:
            parent.low = min(parent.low, place)
            return node
        self._note(node, subject)
        begin(node)
        if self._recipes > _NESTED_RECIPES:
            self._charge(node, subject)
        if node.children:
            self._push(node, scope, optional)
        else:
            node.digest = node.own
        return node

    def _describe(self, value: Any, scope: Scope) -> Any:
        if type(value) is Deferred:
            return value.rule(value.target, value.detail, scope)
        if pins and (pin := pins.get(id(value))) and (node := self._pinned(value, pin, scope)):
            return node
        return self.pickler.describe(value, scope)

    def _pinned(self, obj: Any, pin: Pin, scope: Scope) -> Node | None:
        if not pin.stand_in and (self.revealed & pin.hidden):
            return None  # the pinned node lacks a part that this key needs
        self.mentions |= pin.mentions
        if pin.stand_in:
            # The object was built from the stand-in as it was then. It may also follow the
            # stand-in as it is now, so both count.
            parts = {"class": type(obj), "pin": pin.held, "pin now": IfReadable(pin.stand_in[0])}
            return record("pinned", parts, name=type(obj).__name__)
        self.hidden |= pin.hidden
        return pin.held if scope.ordered else pin.bare

    def _note(self, node: Node, subject: Any) -> None:
        if node.mentions:
            self.mentions |= node.mentions
        if node.hides:
            self.hidden.update(node.hides)
            if self.revealed:
                for name in sorted(self.revealed.intersection(node.hides)):
                    label = f".{name}" if name.isidentifier() else name
                    node.add(label, node.hides[name](subject))

    def _charge(self, node: Node, subject: Any) -> None:
        self._spent += _NODE_CHARGE + 64 * len(node.values)
        if type(subject) in (str, bytes, bytearray) or node.bulk is not None:
            self._spent += subject.__sizeof__()
        elif node.kind in ("array", "tensor"):
            self._spent += subject.nbytes
        if self._spent > _ALLOWANCE:
            raise UnhashableError("a __reduce__ or a rule makes new objects without end")

    def _push(self, node: Node, scope: Scope, optional: bool) -> None:
        if len(self._frames) > DEEPEST:
            raise UnhashableError(f"it is nested more than {DEEPEST:,} levels deep")
        self._places[node] = depth = len(self._unfinished)
        self._unfinished.append(node)
        self._frames.append(_Frame(node, scope, depth, optional))
        self._recipes += node.kind in _RECIPES

    def _pop(self) -> None:
        frame = self._frames.pop()
        node = frame.node
        self._recipes -= node.kind in _RECIPES
        if frame.low < frame.depth:
            self._frames[-1].low = min(self._frames[-1].low, frame.low)
        elif frame.low == frame.depth:
            cycles.seal(self._release(frame.depth))
        else:
            del self._places[self._unfinished.pop()]
            values = node.values
            node.digest = combine(node, [values[n].digest for n in node.children])

    def _release(self, depth: int) -> list[Node]:
        nodes = self._unfinished[depth:]
        del self._unfinished[depth:]
        for node in nodes:
            del self._places[node]
        return nodes

    def _recover(self, error: Exception) -> None:
        """Give up the nearest optional part, or raise."""
        frames = self._frames
        culprit = self._subject
        optional = next((n for n in reversed(range(len(frames))) if frames[n].optional), None)
        if optional is not None:
            self._release(frames[optional].depth)
            self._recipes -= sum(frame.node.kind in _RECIPES for frame in frames[optional:])
            del frames[optional:]
            node = _unreadable()
        else:
            trail = [(frame.node, frame.node.children[frame.next - 1]) for frame in frames]
            found = blame(error, culprit, self.name, trail)
            if not self.lenient or self._spent > _ALLOWANCE or len(frames) > DEEPEST:
                raise found from found.__cause__
            self.errors.append(found)
            node = _leaf(Node("unreadable", data=id(culprit), source=culprit))
        frame = frames[-1]
        frame.node.values[frame.node.children[frame.next - 1]] = node


def _leaf(node: Node) -> Node:
    begin(node)
    node.digest = node.own
    return node


def _unreadable() -> Node:
    return _leaf(Node("unreadable"))
