"""What remains of a function's key when `version=` stands in for its code: the data it reaches.

The ordinary walk finds the code, and stops at each piece of data. The pieces then make one flat
set, so that helpers may come and go.
"""

from __future__ import annotations

import inspect
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.graph import build
from ..hashing.node import Deferred, IfReadable, Ignoring, Node
from ..hashing.pins import has_stand_in
from ..hashing.scalars import SCALARS, leaf
from ..hashing.walk import Scope
from ..rules.code.attributes import is_our_wrapper, project_function
from ..rules.code.marimo import without_cell
from ..rules.reading import ABSENT, instance_dict
from ..state.survey import unwrapped
from ..state.variables import Variable, attribute, variables

_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType, property, classmethod, staticmethod)
_HOLDS_CODE = frozenset(
    {
        kinds.FUNCTION,
        kinds.VIEW,
        kinds.MODULE,
        kinds.METHOD,
        kinds.CLASS,
        kinds.LRU_CACHE,
        kinds.PROPERTY,
        kinds.DECORATED,
    }
)
_NO_VARIABLE = ("", "import", "base", "metaclass", "class", "self", "cls", ".setter", ".deleter")


class _Place(NamedTuple):
    """Where some code holds a part."""

    node: Node
    position: int
    owner: Any  # the function, class, module or instance that the node stands for
    is_root: bool  # no variable lies between it and the cached function

    @property
    def label(self) -> str:
        return str((self.node.labels or ())[self.position])

    @property
    def name(self) -> str:
        """Unlike the label, this names a variable of a closure."""
        return self.node.label(self.position)

    @property
    def name_in_key(self) -> str:
        if type(self.owner) is FunctionType:
            return without_cell(self.name, self.owner.__globals__)
        return self.name


class _Piece(NamedTuple):
    name: str  # with those of the objects on the way
    value: Any
    variable: Variable | None = None


def captured_data(root: Any, detail: None, scope: Scope) -> Node:
    finder = _Finder(innermost=inspect.unwrap(unwrapped(root)))
    start = Deferred(_start, Ignoring(root, scope.ignored))
    graph = build(start, ordered=True, lenient=True, editor=finder)
    pieces = finder.pieces(graph.root, graph.subjects)
    # The same variable may be read in many places.
    unique = {(piece.name, _identity(piece.value)): piece for piece in pieces}
    kept = sorted(unique.values(), key=lambda piece: piece.name.rpartition(".")[2])
    subjects = graph.subjects.items()
    return Node(
        kinds.CAPTURED_DATA,
        [piece.value for piece in kept],
        labels=[piece.name.rpartition(".")[2] for piece in kept],
        mentions=graph.mentions,
        variables={n: piece.variable for n, piece in enumerate(kept) if piece.variable},
        functions=[subject for node, subject in subjects if node.kind == kinds.FUNCTION],
        assigned=[attribute(obj, name) for node, obj in subjects for name in sorted(node.assigns)],
    )


def _start(root: Any, detail: None, scope: Scope) -> Node:
    """So that the root, like any other part, is set aside if it is data."""
    return Node(kinds.METHOD, [root], labels=[""])


class _Finder:
    """An editor that leaves code in the graph, and sets data aside unread."""

    def __init__(self, innermost: Any) -> None:
        self._innermost = innermost
        self._parts: dict[Node, list[Any]] = {}

    def __call__(self, node: Node, subject: Any) -> None:
        self._parts[node] = list(node.values)
        for position, part in enumerate(node.values):
            if node.kind not in _HOLDS_CODE:  # but a library's decorator may hold code
                stays = unwrapped(part) is instance_dict(subject).get("__wrapped__", ABSENT)
            else:
                stays = _is_code(part) and not _has_options(part)
            if not stays:
                node.values[position] = leaf("set aside", None)

    def pieces(self, start: Node, subjects: Any) -> list[_Piece]:
        found: list[_Piece] = []
        todo, seen = [("", start)], set()
        while todo:
            name, node = todo.pop()
            if node in seen or node not in self._parts:
                continue
            seen.add(node)
            subject = subjects.get(node)
            if node.kind not in _HOLDS_CODE:
                # A view of all of an object.
                if subject is not None and not _is_code(subject) and not name.endswith("__"):
                    found.append(_Piece(name, subject))
                todo += ((name, part) for part in node.values if type(part) is Node)
                continue
            held = dict(variables(node, subject)) if subject is not None else {}
            for position, part in enumerate(self._parts[node]):
                place = _Place(node, position, subject, is_root=not name)
                step = place.name_in_key
                path = name + step if step[:1] in ("", ".") else step
                if (piece := self._piece(part, place)) is not ABSENT:
                    found.append(_Piece(path, piece, held.get(position)))
                    if not _is_code(part) or type(part) is Deferred or piece is part:
                        continue
                if type(node.values[position]) is Node:
                    todo.append((path, node.values[position]))
        return found

    def _piece(self, part: Any, place: _Place) -> Any:
        """What counts of one part of some code, or ABSENT."""
        value = unwrapped(part)
        if _has_options(part):
            inner = value.__stands_for__()
            return Ignoring(inner, frozenset()) if type(inner) is Node else inner
        if self._is_machinery(value, place):
            return ABSENT
        if place.label == "closure" and place.is_root:
            return part  # what a factory was given is never its code
        if type(part) is Node:
            return part if part.kind == kinds.SET else ABSENT
        if _is_code(part):
            return _chosen_code(value, place)
        is_descriptor = place.node.kind == kinds.CLASS and hasattr(type(value), "__get__")
        return ABSENT if is_descriptor else part

    def _is_machinery(self, value: Any, place: _Place) -> bool:
        """Whether a part comes with the way that the code is written, whatever it holds."""
        owner, label = place.owner, place.label
        if value is self._innermost or value is instance_dict(owner).get("__wrapped__", ABSENT):
            return True
        if place.node.kind == kinds.FUNCTION and _is_generated(owner):
            return True
        if label.startswith("default of "):  # the function's own defaults count as arguments
            return owner is self._innermost or value is None
        return place.node.kind == kinds.CLASS and _is_class_bookkeeping(label)


def _is_class_bookkeeping(label: str) -> bool:
    """Such as `__match_args__`, an enum's `_missing_` and a named tuple's `_fields`."""
    return label.startswith("._field") or (label.startswith("._") and label.endswith("_"))


def _is_generated(function: FunctionType) -> bool:
    """Such as a dataclass's `__init__`, whose data is the class's."""
    return function.__name__.startswith("__") and function.__code__.co_filename.startswith("<")


def _chosen_code(value: Any, place: _Place) -> Any:
    """Code counts as data where it says which of several was chosen. ABSENT elsewhere."""
    if not issubclass(type(value), _CODE) or issubclass(type(value), ModuleType):
        return ABSENT
    variable = place.name.lstrip(".")
    on_instance = place.node.kind == kinds.VIEW and not issubclass(type(place.owner), _CODE)
    if on_instance and variable in instance_dict(place.owner):
        return value  # as in `Step(min)`
    if place.label in _NO_VARIABLE:
        return ABSENT
    # A variable that holds code under another name, as in `clean = strip_tags`.
    variable = variable.removeprefix("default of ")
    name = getattr(value, "__name__", variable)
    if name in (variable, "<lambda>") or variable.startswith("__"):
        return ABSENT
    return value if project_function(value) is None and not isinstance(value, type) else name


def _is_code(part: Any) -> bool:
    """Also true for a view, which is looked through."""
    while type(part) is Ignoring:
        part = part.value
    if type(part) is IfReadable:
        return issubclass(type(part.value), _CODE)
    if type(part) is Node:
        return part.kind in _HOLDS_CODE
    if has_stand_in(part):
        return False
    return type(part) is Deferred or issubclass(type(part), _CODE) or bool(project_function(part))


def _has_options(part: Any) -> bool:
    """Whether this is another decorated function, which its own options speak for."""
    value = unwrapped(part)
    is_ours = callable(value) and is_our_wrapper(value)
    if not is_ours or "__stands_for__" not in instance_dict(value):
        return False
    return type(value.__stands_for__()) in (Node, Ignoring)


def _identity(value: Any) -> Any:
    if type(value) in SCALARS:
        return type(value), repr(value)
    return id(value.value if type(value) is IfReadable else value)
