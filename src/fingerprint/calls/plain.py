"""A short way to the key of a function that captures nothing, when it is called with scalars.

Such a key holds no state, so there is nothing to walk, survey or replay. Whether a function is
one of these is learned from a full call, and checked by its rule on each later one.
"""

from __future__ import annotations

import contextlib
import operator
from typing import Any, NamedTuple

from ..hasher import RECORD, announce
from ..hashing import kinds
from ..hashing.graph import Graph
from ..hashing.node import Node
from ..hashing.pickler import KeyPickler
from ..hashing.pins import pins
from ..hashing.scalars import LONGEST_INLINE, NUMBERS, TEXT, combine
from ..hashing.walk import Scope, Walk
from ..rules.code import functions
from ..store.settings import setting
from .call import Call, Slot
from .keys import Keyer
from .state.replay import Packed, Record


class PlainCall(Call):
    strict = writes_state = changed_state = False
    key_without_files = None

    def __init__(self, slots: list[Slot], graph: Graph, waivers: Any) -> None:
        self.name, self.slots, self.waivers = graph.name, slots, waivers
        self.graph, self.key = graph, graph.key
        self.paths = {}

    @property
    def carriers(self) -> list[Any]:
        return []

    def running(self) -> Any:
        return contextlib.nullcontext()

    def pack(self, result: Any) -> Packed:
        return Packed(result, {}, None, lambda: None)

    def accepts(self, record: Record | None) -> bool:
        return not record

    def why_not(self, record: Record | None) -> list[Any]:
        return []

    def unpack(self, value: Any, record: Record | None) -> Any:
        return value


class _Known(NamedTuple):
    graph: Graph
    slot: Slot
    node: Node  # the function's
    code: Any
    scope: Scope


class Shortcut:
    """Makes the calls of one function."""

    def __init__(self, keyer: Keyer) -> None:
        self._keyer = keyer
        self._known: _Known | None = None
        self._judged: Any = None  # the code that was last judged

    def __reduce__(self) -> Any:
        return Shortcut, (self._keyer,)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        known, keyer = self._known, self._keyer
        if known and _are_inline(args) and (not kwargs or _are_inline(kwargs.values())):
            if self._still_holds(known) and (plain := self._plain(known, args, kwargs)):
                return plain
        call = keyer.call(args, kwargs)
        code = getattr(keyer.function, "__code__", None)
        if code is not self._judged:
            self._known, self._judged = self._judge(call, code), code
        return call

    def _judge(self, call: Call, code: Any) -> _Known | None:
        keyer, graph = self._keyer, call.graph
        node = graph.root.values[0]
        if call.slots[0].value is not keyer.function or keyer.depends or keyer.version is not None:
            return None
        if node.kind != kinds.FUNCTION or node.values[0].code != (code,):
            return None
        only_defaults = all(label.startswith("default of ") for label in node.labels[1:])
        if not only_defaults or list(node.children) != [0] or call.writes_state:
            return None
        scope = Scope(Walk(call.name, frozenset()), True, frozenset())
        subjects = {node: keyer.function}
        bare = Graph(node, call.name, node.mentions, subjects=subjects)  # without the arguments
        return _Known(bare, call.slots[0], node, code, scope)

    def _still_holds(self, known: _Known) -> bool:
        function, before = known.slot.value, known.node
        if function.__code__ is not known.code or id(function) in pins:
            return False
        now = functions.function(function, known.scope)
        return (
            type(now) is Node
            and (now.kind, now.data, now.labels) == (before.kind, before.data, before.labels)
            and now.hides is before.hides
            and all(map(operator.is_, now.values[1:], before.values[1:]))
        )

    def _plain(self, known: _Known, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        arguments = self._keyer._arguments(args, kwargs)
        values = [slot.value for slot in arguments]
        if not _are_inline(values):
            return None
        slots = [known.slot, *arguments]
        root = Node(kinds.CALL, [known.node, *values], labels=[slot.label for slot in slots])
        KeyPickler.digest_node(root)
        root.digest = combine(root, [known.node.digest])
        graph = Graph(root, *known.graph[1:])
        if setting(RECORD):
            announce(graph)
        return PlainCall(slots, graph, self._keyer.ignores.waivers)


def _are_inline(values: Any) -> bool:
    for value in values:
        cls = type(value)
        if cls not in NUMBERS and (cls not in TEXT or len(value) > LONGEST_INLINE):
            return False
    return True
