"""The pickler: the one place where a rule is chosen, and where a node becomes bytes for xxhash.

It takes one object at a time and never recurses. The walk brings it the parts.
"""

from __future__ import annotations

import io
import itertools
import operator
import sys
from collections.abc import Iterable, Sized
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import dill
from xxhash import xxh3_128, xxh3_128_digest

from ..tables import once
from . import kinds, registry
from .errors import UnhashableError
from .node import Deferred, Node, labelled
from .registry import PLAIN, Rule
from .scalars import CHILD, RUN, encode, encode_each, without_children

if TYPE_CHECKING:
    from .walk import Scope

_PROTOCOL = 4
_DIGEST = operator.attrgetter("digest")
# What `__reduce__` may yield beyond the length that its object declares.
_MOST_ITEMS = 1_000_000
_MOST_ITEM_BYTES = 256 << 20


class Reduced(NamedTuple):
    """An object as the pickle protocol takes it apart."""

    constructor: Any
    arguments: tuple[Any, ...]
    state: Any
    items: list[Any]
    entries: list[Any]
    state_setter: Any


class KeyPickler(dill.Pickler):
    """The rules are its reducers. dill's own, and the pickle protocol, serve all other types."""

    def __init__(self) -> None:
        self._rules: dict[type, Rule] = {Deferred: _work_out}

    @once
    def _written(self) -> io.BytesIO:
        """Sets dill up, which most keys do not need."""
        written = io.BytesIO()
        # Each option is given, so that a program's `dill.settings` cannot move a key.
        super().__init__(written, _PROTOCOL, byref=False, recurse=False, fmode=0)
        return written

    def describe(self, obj: Any, scope: Scope) -> Any:
        """An object's node, or another value with the same key."""
        cls = type(obj)
        rule = self._rules.get(cls) or self.rule_for(cls)
        return rule(obj, scope)

    def rule_for(self, cls: type) -> Rule:
        """The user's rule, or else the built-in one. The choice holds for one key."""
        if cls not in self._rules:
            self._rules[cls] = _choose_rule(cls)
        return self._rules[cls]

    @staticmethod
    def digest_node(node: Node) -> None:
        """Hash what a node holds itself, and note which values need nodes of their own."""
        values, labels = node.values, node.labels
        children: list[int] = []
        node.children = children
        head = encode((node.kind, node.data, labels and list(labels), len(values)))
        if node.unordered:
            members = sorted(map(encode, without_children(values, 0, children)))
            node.own = xxh3_128_digest(head + b"".join(members))
        elif len(values) <= RUN:
            node.own = xxh3_128_digest(head + encode(without_children(values, 0, children)))
        else:
            hasher = xxh3_128(head)
            for start in range(0, len(values), RUN):
                run = values[start : start + RUN]
                hasher.update(encode(without_children(run, start, children)))
            node.own = hasher.digest()

    @staticmethod
    def finish_alike(model: Node, rows: list[list[Any]]) -> list[Node]:
        """Digested copies of a node, one for each row of values, as `digest_node` would give them.

        The rows are short and ordered. They hold short scalars, and finished nodes at the same
        places in each.
        """
        children = [n for n, value in enumerate(rows[0]) if type(value) is Node]
        lengths = list(map(len, rows))
        heads = {n: encode((model.kind, model.data, model.labels, n)) for n in set(lengths)}
        inline: Iterable[Any] = rows
        if children:
            columns: list[Any] = list(zip(*rows, strict=True))
            below = zip(*(map(_DIGEST, columns[n]) for n in children), strict=True)
            for n in children:
                columns[n] = itertools.repeat(CHILD, len(rows))
            inline = map(list, zip(*columns, strict=True))
        encoded = map(operator.add, map(heads.__getitem__, lengths), encode_each(inline))
        digests = owns = list(map(xxh3_128_digest, encoded))
        if children:
            digests = list(map(xxh3_128_digest, map(operator.add, owns, map(b"".join, below))))
        fields = vars(model) | {"children": children}
        nodes = []
        for values, own, digest in zip(rows, owns, digests, strict=True):
            node = Node.__new__(Node)
            node.__dict__ = {**fields, "values": values, "own": own, "digest": digest}
            nodes.append(node)
        return nodes

    def take_apart(self, obj: Any) -> Reduced | str | Node:
        """What dill would store: a recipe, a global's name, or opcodes with holes for parts."""
        self._written.seek(0)
        self._written.truncate()
        self.clear_memo()
        self._subject = obj
        self._parts: list[Any] = []
        self._result: Reduced | str | None = None
        self._entered = False
        self.save(obj)
        if self._result is not None and not self._parts:
            return self._result
        parts: list[Any] = [*self._parts, tuple(self._result or ())]
        return Node("pickle", parts, data=self._written.getvalue())

    def persistent_id(self, obj: Any) -> int | None:
        """Cuts out every object that the subject refers to, for the walk to visit."""
        if not self._entered:  # the subject itself
            self._entered = True
            return None
        self._parts.append(obj)
        return len(self._parts)

    def save_pers(self, pid: int) -> None:
        self.write(b"P%d\n" % pid)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        self._result = name or obj.__qualname__

    def save_reduce(
        self,
        func: Any,
        args: tuple[Any, ...],
        state: Any = None,
        listitems: Iterable[Any] | None = None,
        dictitems: Iterable[Any] | None = None,
        state_setter: Any = None,
        *,
        obj: Any = None,
    ) -> None:
        if self._result is not None:  # a dill reducer that builds its object in steps
            self._parts.append(tuple(self._result))
        items, entries = self._drain(listitems), self._drain(dictitems)
        self._result = Reduced(func, args, state, items, entries, state_setter)

    def _drain(self, iterator: Iterable[Any] | None) -> list[Any]:
        if iterator is None:
            return []
        iterator = iter(iterator)
        declared = len(self._subject) if isinstance(self._subject, Sized) else 0
        items = list(itertools.islice(iterator, declared))
        size = 0
        for item in iterator:
            items.append(item)
            size += sum(map(sys.getsizeof, item if type(item) is tuple else [item]))
            if len(items) > declared + _MOST_ITEMS or size > _MOST_ITEM_BYTES:
                raise UnhashableError("its __reduce__ yields items without end")
        return items


def _work_out(deferred: Deferred, scope: Scope) -> Any:
    return deferred.rule(deferred.target, deferred.detail, scope)


def _choose_rule(cls: type) -> Rule:
    if cls in PLAIN:
        return registry.built_in_rule(cls)
    if registry.users_rule(cls):
        return _apply_users_rule
    rule = registry.built_in_rule(cls)
    if cls is not FunctionType:
        for amend in registry.amendments:
            rule = amend(cls, rule)
    return rule


def _apply_users_rule(obj: Any, scope: Scope) -> Node:
    cls = type(obj)
    function = registry.users_rule(cls)
    assert function is not None
    value = function(obj)
    if any(_is_or_is_bound_to(item, obj) for item in _items(value)):
        raise UnhashableError("its rule returns the object itself, which says nothing about it")
    return labelled(kinds.RULED, {"class": cls, "": value}, name=cls.__name__)


def _items(value: Any) -> Iterable[Any]:
    if type(value) is dict:
        return value.values()
    return value if type(value) in (list, tuple) else [value]


def _is_or_is_bound_to(item: Any, obj: Any) -> bool:
    return item is obj or (type(item) is MethodType and item.__self__ is obj)
