"""Whether a call can have made a change itself, judged by the code that its key covers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ..hashing.node import Node
from ..hashing.scalars import encode
from ..rules.files import CONTENT, file_digest, file_signature

# Nodes whose parts are variables or attributes, which only an assignment can replace.
_SCOPES = frozenset({"function", "view", "module", "class", "captured data"})
_FIXED = frozenset({"code", "pattern", "library", "library function", "library class", "path"})
_PASSIVE = frozenset({"tuple", "frozenset", "method", "partial", "lru_cache", "cached", "top"})
_ANY_NAME = frozenset({"setattr", "delattr", "__dict__", "vars", "globals", "exec", "__setattr__"})
_COMMON = ("[]", "pop", "clear", "__setitem__", "setitem")
_MUTATORS = {
    "dict": {*_COMMON, "update", "setdefault", "popitem"},
    "set": {*_COMMON, "add", "discard", "remove", "update", "difference_update"},
    "list": {*_COMMON, "append", "extend", "insert", "remove", "sort", "reverse", "shuffle"}
    | {"heappush", "heappop", "heapify", "heappushpop", "heapreplace", "insort"},
}


def nodes_below(root: Any) -> Iterator[Node]:
    seen, todo = set(), [root]
    while todo:
        node = todo.pop()
        if type(node) is Node and node not in seen:
            seen.add(node)
            yield node
            todo += (node.values[n] for n in node.children)


def edited_file(root: Any) -> str | None:
    """A file in the graph whose content is no longer what was hashed."""
    for node in nodes_below(root):
        if node.kind == "file" and node.source:
            path, signature = node.source
            try:
                if file_signature(os.stat(path)) != signature and file_digest(path) != node.data:
                    return str(path)
            except FileNotFoundError:  # a call may use its input up
                continue
    return None


class Effects:
    """What the code under some nodes may write to."""

    def __init__(self, roots: list[Any]) -> None:
        code = [summary for root in roots for n in nodes_below(root) for summary in n.code]
        self.stores = {name for summary in code for name in summary.stores}
        self.names = {name for summary in code for name in summary.names} | self.stores

    def outside_change(self, before: Node, after: Node) -> str | None:
        """The name of something that changed, although this code cannot change it."""
        todo: list[tuple[str, Any, Any]] = [(before.name or "a value", before, after)]
        seen = set()
        while todo:
            name, old, new = todo.pop()
            if _same(old, new) or (id(old), id(new)) in seen or name in self.stores:
                continue
            if type(old) is not Node or type(new) is not Node:
                if self.names.isdisjoint(_ANY_NAME):
                    return name
                continue
            seen.add((id(old), id(new)))
            if old.kind == new.kind == "path" and old.values[0] == new.values[0]:
                created = old.values[-1] is None
                if not created and f"file {name}" not in self.stores:
                    return name
            elif old.kind == "file" or old.kind in _FIXED:
                return name
            elif old.kind in _MUTATORS:
                if self.names.isdisjoint(_MUTATORS[old.kind]):
                    inner = _same_places(old, new)
                    if inner is None:
                        return name
                    todo += ((name, first, second) for first, second in inner)
            elif old.kind in _SCOPES or old.kind in _PASSIVE or _is_record(old):
                first, second = _parts(old), _parts(new)
                for label in first.keys() | second.keys():
                    if not (old.kind in _SCOPES and _filled_on_use(label, first, second)):
                        step = _variable(label) or name
                        todo.append((step, first.get(label), second.get(label)))
            # Any other object has methods of its own, which the call may have used.
        return None


def _same(old: Any, new: Any) -> bool:
    if type(old) is Node or type(new) is Node:
        return type(old) is type(new) and bool(old.digest == new.digest)
    return encode(old) == encode(new)


def _same_places(old: Node, new: Node) -> list[tuple[Any, Any]] | None:
    """The items of two containers side by side, if only the items' insides can have changed."""
    if old.own != new.own or old.unordered:
        return None
    return list(zip(old.values, new.values, strict=True))


def _is_record(node: Node) -> bool:
    """An object that only the project's code would assign to."""
    if node.kind != "object":
        return False
    cls = node.values[0]
    if cls.kind == "library class":
        return bool(cls.name.endswith("Namespace"))
    bases = [n for n in nodes_below(cls) if n.kind == "library class"]
    inherits = {n.name for n in bases} & {"functools.cached_property", "torch.nn.Module"}
    return not inherits and all(
        base.name == "builtins.object"
        for label, base in zip(cls.labels or (), cls.values, strict=False)
        if label == "base" and base.kind != "class"
    )


def _filled_on_use(label: Any, first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    """The value of a `cached_property`, or a module that an import has added."""
    if label in first:
        return False
    return str(label).endswith(" (value)") or getattr(second[label], "kind", "") == "module"


def _parts(node: Node) -> dict[Any, Any]:
    labels = node.names or node.labels or range(len(node.values))
    return dict(zip(labels, node.values, strict=True))


def _variable(label: Any) -> str:
    if type(label) is not str or label in ("class", CONTENT):
        return ""
    return label.removeprefix("default of ").removesuffix(" (value)").lstrip(".")
