"""Judges a change to the state in a key: who made it, and whether a result can depend on it."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..hashing.graph import build
from ..hashing.node import Node
from ..hashing.scalars import encode
from ..rules.files import CONTENT
from .touches import Touch, touches


class Change(enum.IntEnum):
    """From the most harmless to the least."""

    UNREAD = 0  # a counter or a log that the code never consults
    CACHE = 1  # a memo grew, or something was loaded on first use
    GROWN = 2  # something was counted up or added, and results may depend on it
    REPLACED = 3  # any other change that the code can have made
    OUTSIDE = 4  # the code cannot have made it


class Verdict(NamedTuple):
    change: Change
    name: str = ""  # of the variable


# Nodes whose parts are variables or attributes, which only an assignment can replace.
_SCOPES = frozenset({"function", "view", "module", "class", "captured data"})
_PASSIVE = frozenset({"tuple", "frozenset", "method", "partial", "lru_cache", "cached", "top"})
_FIXED = frozenset(
    {"code", "pattern", "library", "library function", "library class", "file", "folder"}
)
_TABLES = frozenset({"dict", "vocabulary", "defaultdict", "OrderedDict"})
_BY_NAME = ("setattr", "delattr", "__dict__", "vars", "globals", "exec", "__setattr__")
_READ_WHOLE = ("vars", "__dict__", "asdict", "astuple", "repr")
_COUNTERS = ("Mock", "MagicMock", "AsyncMock")
_RANDOM = ("Random", "RandomState", "Generator")
_WRITES = Touch.ASSIGNED | Touch.FILLED | Touch.TALLIED | Touch.ITEM_SET | Touch.SHRUNK
_MEMO = Touch.ITEM_SET | Touch.ITEM_READ | Touch.SEARCHED


def nodes_below(root: Any) -> Iterator[Node]:
    seen, todo = set(), [root]
    while todo:
        node = todo.pop()
        if type(node) is Node and node not in seen:
            seen.add(node)
            yield node
            todo += (node.values[n] for n in node.children)


class Effects:
    """What the code under some nodes does to its state."""

    def __init__(self, roots: list[Any]) -> None:
        self._roots = roots
        self._touches: dict[str, Touch] | None = None

    def _touch(self, name: str) -> Touch:
        if self._touches is None:
            found: dict[str, Touch] = {}
            for code in {
                c for root in self._roots for node in nodes_below(root) for c in node.code
            }:
                for key, touch in touches(code).items():
                    found[key] = found.get(key, Touch.NONE) | touch
                    if "[" in key:
                        items = key.partition("[")[0] + "[]"
                        found[items] = found.get(items, Touch.NONE) | touch
            self._touches = found
        return self._touches.get(name, Touch.NONE)

    def carries_state(self, arguments: Iterable[str], nodes: Iterable[Node]) -> bool:
        """Whether one run of the code may leave something that changes the next run's result."""
        names = set(arguments)
        for node in nodes:
            if node.name in _RANDOM and node.kind in ("object", "reduced"):
                return True
            if node.kind in _SCOPES or _is_record(node):
                names.update(map(_variable, _parts(node)))
        uses = (self._touch(name) | self._touch(f"{name}[]") for name in names if name)
        grown = [touch for touch in uses if touch & (Touch.TALLIED | Touch.ITEM_SET)]
        return any(touch != Touch.TALLIED and not _is_memo(touch) for touch in grown)

    def judge(self, before: Any, after: Any, name: str = "") -> Verdict:
        """The least harmless of the changes between two graphs."""
        todo: list[tuple[str, Any, Any]] = [(name or getattr(before, "name", ""), before, after)]
        verdicts, flags, seen = [Verdict(Change.UNREAD)], list[Verdict](), set()
        while todo and verdicts[-1].change is not Change.OUTSIDE:
            name, old, new = todo.pop()
            if not _same(old, new) and (name, id(old), id(new)) not in seen:
                seen.add((name, id(old), id(new)))
                verdict = Verdict(self._compare(name, old, new, todo), name)
                is_flag = verdict.change is Change.CACHE and new is True
                (flags if is_flag else verdicts).append(verdict)
        # A flag is harmless beside the thing that it says is loaded. Alone, it may mean anything.
        if flags and max(verdicts).change is Change.UNREAD:
            return Verdict(Change.GROWN, flags[0].name)
        return max(verdicts)

    def _compare(self, name: str, old: Any, new: Any, todo: list[tuple[str, Any, Any]]) -> Change:
        touch = self._touch(name)
        kind = old.kind if type(old) is Node else None
        if touch == Touch.TALLIED and not self._touch(f"{name}[]"):
            return Change.UNREAD
        if kind is None or kind != getattr(new, "kind", None):
            if {kind, getattr(new, "kind", None)} != {"dict", "vocabulary"}:
                return self._rebound(touch, old, new)
        if Touch.ASSIGNED in touch and kind not in _SCOPES:
            return Change.REPLACED
        if kind == "path":
            return self._file(touch, old, new)
        if kind in _FIXED:
            return Change.OUTSIDE
        if kind in _TABLES or kind in ("list", "set") or old.name == "Counter":
            return self._container(name, old, new, todo)
        if kind in _SCOPES or kind in _PASSIVE or _is_record(old):
            first, second = _parts(old), _parts(new)
            filled = [
                label for label in second if label not in first and _fills_itself(label, second)
            ]
            for label in (first.keys() | second.keys()) - set(filled):
                todo.append((_variable(label) or name, first.get(label), second.get(label)))
            if kind == "object" and (
                old.name.endswith("Namespace") or any(map(self._touch, _READ_WHOLE))
            ):
                return Change.GROWN  # something reads its attributes without naming them
            return Change.CACHE if filled else Change.UNREAD
        # Any other object has methods of its own, which the call may have used.
        if old.name in _COUNTERS:
            return Change.CACHE if _scripts(old) == _scripts(new) else Change.GROWN
        return Change.GROWN if old.name == "count" else Change.REPLACED

    def _rebound(self, touch: Touch, old: Any, new: Any) -> Change:
        if getattr(new, "kind", None) == "unreadable" and getattr(old, "kind", None) == "file":
            return Change.REPLACED  # a call may use its input up
        was_empty = old is None or old is False or getattr(old, "kind", None) == "absent"
        if Touch.ASSIGNED in touch:
            return Change.GROWN if was_empty else Change.REPLACED
        if Touch.FILLED in touch:
            return Change.CACHE if was_empty else Change.REPLACED
        if Touch.TALLIED in touch:
            return Change.GROWN
        return Change.REPLACED if any(map(self._touch, _BY_NAME)) else Change.OUTSIDE

    def _file(self, touch: Touch, old: Node, new: Node) -> Change:
        if old.values[0] != new.values[0]:
            return self._rebound(touch, old, new)
        if Touch.FILE_WRITTEN in touch:
            return Change.GROWN if Touch.LOOKED_AT in touch else Change.CACHE
        made_or_removed = None in (old.values[-1], new.values[-1])
        return Change.REPLACED if made_or_removed and Touch.USED in touch else Change.OUTSIDE

    def _container(
        self, name: str, old: Node, new: Node, todo: list[tuple[str, Any, Any]]
    ) -> Change:
        # A container inside another has no name, and the code may do anything with it.
        touch = (
            Touch.USED
            if name.endswith("]") and not self._touch(name) & _WRITES
            else self._touch(name)
        )
        first, second = _items(old), _items(new)
        worst = Change.UNREAD
        fills = old.kind == "defaultdict"  # reading a key that is missing adds it
        if fills:
            todo.append((f"{name}.default_factory", old.values[0], new.values[0]))
        for key in first.keys() | second.keys():
            before, after = first.get(key, _MISSING), second.get(key, _MISSING)
            if key in first and key in second and _same(before, after):
                continue
            item = touch | self._touch(f"{name}[{key}]")
            if fills and before is _MISSING and item & Touch.ITEM_READ:
                item |= Touch.ITEM_SET
            if not item and self._touch(f"{name}[]"):  # the code names other items only
                continue
            if type(before) is Node and type(after) is Node and not item & (_WRITES | Touch.USED):
                todo.append((f"{name}[…]", before, after))
            elif not item & (_WRITES | Touch.USED):
                return Change.OUTSIDE
            elif item == Touch.TALLIED:
                continue
            elif item & Touch.SHRUNK or after is _MISSING:
                worst = max(worst, Change.REPLACED)
            elif before is _MISSING or before is None:
                worst = max(
                    worst, Change.CACHE if _is_memo(item) and after is not True else Change.GROWN
                )
            else:
                counted = item & Touch.TALLIED or (
                    type(before) is type(after) is int and after == before + 1
                )
                worst = max(worst, Change.GROWN if counted else Change.REPLACED)
        return worst


_MISSING: Any = object()


def _scripts(mock: Node) -> set[bytes]:
    """The answers that a mock has left to give."""
    effects = (_parts(node).get("._mock_side_effect") for node in nodes_below(mock))
    return {effect.digest for effect in effects if type(effect) is Node}


def _is_memo(touch: Touch) -> bool:
    return Touch.ITEM_READ in touch and touch in _MEMO


def _same(old: Any, new: Any) -> bool:
    if type(old) is Node or type(new) is Node:
        return type(old) is type(new) and bool(old.digest == new.digest)
    return encode(old) == encode(new)


def _items(node: Node) -> dict[Any, Any]:
    """A container's items by key, position or value."""
    if node.kind in ("defaultdict", "OrderedDict") or node.name == "Counter":
        return _items(_parts(node)[""])
    if node.bulk is not None:
        pairs = enumerate(node.bulk) if type(node.bulk) is list else zip(*node.bulk, strict=True)
        return {key: _frozen(value) for key, value in pairs}
    if node.unordered:
        return {getattr(value, "digest", None) or encode(value): True for value in node.values}
    if node.data == "entries":
        return {getattr(e.values[0], "digest", e.values[0]): e.values[1] for e in node.values}
    return _parts(node)


def _frozen(value: Any) -> Any:
    """An item that the bulk path read, as it would be had it been read alone."""
    return build(value, ordered=True).root if type(value) in (list, tuple, dict) else value


def _is_record(node: Node) -> bool:
    """An object that only the project's code would assign to."""
    if node.kind not in ("object", "tokenizer"):
        return False
    classes = [node.values[0]]
    for cls in classes:
        if cls.kind == "class":
            labelled = zip(cls.labels or (), cls.values, strict=True)
            classes += (base for label, base in labelled if label == "base")
    passive = ("builtins.object", "abc.ABC", "argparse.Namespace", "types.SimpleNamespace")
    return all(cls.kind == "class" or cls.name in passive for cls in classes)


def _fills_itself(label: Any, parts: dict[Any, Any]) -> bool:
    """The value of a `cached_property`, or a module that an import has added."""
    member = _parts(parts["class"]).get(label) if "class" in parts else None
    lazy = str(label).endswith(" (value)") or getattr(member, "name", "") == "cached_property"
    return lazy or getattr(parts[label], "kind", "") == "module"


def _parts(node: Node) -> dict[Any, Any]:
    labels = node.names or node.labels or range(len(node.values))
    return dict(zip(labels, node.values, strict=True))


def _variable(label: Any) -> str:
    if type(label) is not str or label in ("class", CONTENT):
        return ""
    return label.removeprefix("default of ").removesuffix(" (value)").lstrip(".")
