"""Objects that have nothing but their identity, such as `MISSING = object()`.

Code can only compare them. So they are numbered as the walk meets them, and two keys are equal only
if the same places hold the same one.
"""

from __future__ import annotations

import itertools
import sys
import types
from typing import Any

from ..hashing import kinds
from ..hashing.node import Node
from ..hashing.walk import Scope
from ..origins.libraries import library_of_class, library_of_namespace, namespace_of

_DATA = frozenset({kinds.TOP, kinds.CALL, kinds.LIST, kinds.TUPLE, kinds.DICT})
# All that a class may define, if its instances are to be mere markers.
_MARKER_MEMBERS = frozenset(
    "__module__ __qualname__ __doc__ __dict__ __weakref__ __slots__ __slotnames__ __firstlineno__ "
    "__static_attributes__ __repr__ __str__ __bool__".split()
)


def is_marker_class(cls: type) -> bool:
    if cls is object:
        return True
    is_bare = cls.__bases__ == (object,) and vars(cls).keys() <= _MARKER_MEMBERS
    return is_bare and library_of_class(cls) is None


def tell_apart(sentinel: Any, node: Node, scope: Scope) -> Node:
    """Add to a sentinel's node what tells it from the others."""
    marks: dict[int, Any] = scope.notes.setdefault("sentinels", {})
    if id(sentinel) not in marks:
        numbers = scope.notes.setdefault("sentinel numbers", itertools.count())
        marks[id(sentinel)] = _name(sentinel, scope) or next(numbers)
    if mark := marks[id(sentinel)]:  # the first needs no number
        node.add("which", mark)
        node.public = frozenset({"which"})
    return node


def _name(sentinel: Any, scope: Scope) -> str | None:
    """The global that holds it, where a number would not do.

    One that is only passed in may mean something to a library. Those in a set come in no order.
    """
    if type(sentinel) is not object:
        return None
    way = scope.way()
    if not all(node.kind in _DATA for node in way) and not any(node.unordered for node in way):
        return None
    if "sentinel names" not in scope.notes:
        scope.notes["sentinel names"] = _names()
    name: str | None = scope.notes["sentinel names"].get(id(sentinel))
    return name


def _names() -> dict[int, str]:
    """Modules are listed as they finish loading, so the first to hold a sentinel made it."""
    names: dict[int, str] = {}
    modules = [item for item in list(sys.modules.items()) if item[0] != "__main__"]
    for module_name, module in [*modules, ("__main__", sys.modules.get("__main__"))]:
        if issubclass(type(module), types.ModuleType):
            namespace = namespace_of(module).copy()
            if object in map(type, namespace.values()):
                prefix = f"{module_name}." if library_of_namespace(namespace) else ""
                for name, value in namespace.items():
                    if type(value) is object and id(value) not in names:
                        taken = prefix + name in names.values()
                        names[id(value)] = f"{module_name}.{name}" if taken else prefix + name
    return names
