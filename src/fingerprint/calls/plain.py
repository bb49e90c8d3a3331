"""A short way to the key of a function that captures nothing, when it is called with scalars.

Such a key holds no state, so there is nothing to walk, survey or replay. Whether a function is
one of these is learned from a full call, and checked by its rule on each later one.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from ..explain.flat import FlatNode, Leaf, leaf_of
from ..explain.result import Change
from ..explain.snapshot import dumps_like, from_graph
from ..hasher import RECORD, announce
from ..hashing import kinds
from ..hashing.graph import Graph, key_of
from ..hashing.node import Node
from ..hashing.pins import pins
from ..hashing.scalars import CHILD, LONGEST_INLINE, NUMBERS, TEXT, encode
from ..hashing.walk import Scope, Walk
from ..rules.code import functions
from ..state.replay import Packed, StateRecord
from ..store.settings import setting
from .call import Call, Slot
from .keys import Keyer


class PlainCall(Call):
    strict = writes_state = False
    key_without_files = None

    def __init__(self, known: _Known, labels: list[str], values: list[Any]) -> None:
        self._known, self._labels, self._values = known, labels, values
        self.name, self.waivers, self.paths = known.graph.name, known.waivers, {}
        # The digest of the root that `graph` makes, which a hit has no other use for.
        head = encode((kinds.CALL, None, labels, len(labels)))
        own = xxh3_128_digest(head + encode([CHILD, *values]))
        self._digest = xxh3_128_digest(own + known.node.digest)
        self.key = key_of(self._digest)

    @property
    def graph(self) -> Graph:  # type: ignore[override]
        values = [self._known.node, *self._values]
        root = Node(kinds.CALL, values, labels=self._labels, children=[0], digest=self._digest)
        return Graph(root, *self._known.graph[1:])

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        return list(map(Slot, self._labels, [self._known.function, *self._values]))

    def snapshot(self) -> bytes:
        """As it is saved without values. Only the root differs from call to call."""
        parts: list[int | Leaf] = [1, *(leaf_of(value, False) for value in self._values)]
        root = FlatNode(kinds.CALL, self._digest.hex(), parts=parts)
        root.labels = list(self._labels)
        return self._known.dumps(root)

    def part_digests(self) -> dict[str, str]:
        digests = [self._known.node.digest, *map(_digest_of_scalar, self._values)]
        return {
            label: digest[:8].hex() for label, digest in zip(self._labels, digests, strict=True)
        }

    def was_stored(self, withdraw: Any) -> None:
        """Nothing can show later that it should not have been."""

    @property
    def carriers(self) -> list[Any]:
        return []

    def running(self) -> Any:
        return contextlib.nullcontext()

    def pack(self, result: Any) -> Packed:
        return Packed(result, {}, None, lambda: None)

    @property
    def may_change_state(self) -> bool:
        return False

    def objections(self, record: StateRecord) -> Iterator[Change]:
        if record:
            yield Change(self.name, "content", "its state differs")

    def unpack(self, value: Any, record: StateRecord | None) -> Any:
        return value


class _Known(NamedTuple):
    function: Any
    code: Any
    node: Node  # the function's
    graph: Graph  # without the arguments
    dumps: Callable[[FlatNode], bytes]
    waivers: Any
    scope: Scope
    positional: list[str]  # the labels of a call that gives each parameter by position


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
        alone = Node(kinds.CALL, [node], labels=[""], children=[0], digest=node.digest)
        dumps = dumps_like(from_graph(Graph(alone, call.name)))
        labels = ["", *code.co_varnames[: code.co_argcount]]
        simple = [slot.label for slot in call.slots] == labels and not code.co_kwonlyargcount
        if not simple or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            labels = []
        return _Known(keyer.function, code, node, bare, dumps, call.waivers, scope, labels)

    def _still_holds(self, known: _Known) -> bool:
        function, before = known.function, known.node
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
        if not kwargs and len(args) + 1 == len(known.positional):
            call = PlainCall(known, known.positional, list(args))
        else:
            arguments = self._keyer._arguments(args, kwargs)
            values = [slot.value for slot in arguments]
            if not _are_inline(values):
                return None
            call = PlainCall(known, ["", *(slot.label for slot in arguments)], values)
        if setting(RECORD):
            announce(call.graph)
        return call


_ALONE = encode((kinds.TOP, None, [""], 1))


def _digest_of_scalar(value: Any) -> bytes:
    return xxh3_128_digest(_ALONE + encode([value]))


def _are_inline(values: Any) -> bool:
    for value in values:
        cls = type(value)
        if cls not in NUMBERS and (cls not in TEXT or len(value) > LONGEST_INLINE):
            return False
    return True
