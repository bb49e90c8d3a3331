"""A result that holds an object of its items or of the key holds that very one after a hit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..calls.call import Call
from ..hashing.scalars import SCALARS
from ..origins.libraries import library_of_class
from ..rules.reading import instance_dict
from ..state import containers
from ..state.anchors import Anchors
from ..state.proofs import Kind

Way = tuple[Any, ...]  # an item's place in its unit, and then positions, keys and attributes


class KeyObjects:
    """Those that the key held when the step began. A reference means something only under it."""

    def __init__(self, call: Call) -> None:
        self.key, survey = call.key, call.state.survey
        self._subjects = survey.subjects
        self._anchors = Anchors(survey, call.state.ways_to([Kind.WRITE_ONLY]))
        bulk = (node for node in survey.subjects if node.bulk is not None)
        self.by_id = self._anchors.candidates({node: containers.nested(node) for node in bulk})

    def reference(self, ident: int) -> list[int] | None:
        """None for a member of a set, which has no place."""
        node, place = self.by_id[ident]
        path = self._anchors.path_to(node)
        return None if path is None else [*path, place]

    def resolve(self, reference: list[int]) -> Any:
        *path, place = reference
        node = self._anchors.node_at(path)
        return self._subjects[node] if place < 0 else self._anchors.nested_in(node)[place]


def ways_into(items: list[Any], as_they_were: list[Any]) -> dict[int, Way]:
    """By id, where the items and the objects in them lay before the function ran."""
    found: dict[int, Way] = {}
    todo: list[tuple[Way, Any]] = []
    for place, (item, old) in enumerate(zip(items, as_they_were, strict=True)):
        if type(item) not in SCALARS and found.setdefault(id(item), (place,)) == (place,):
            todo.append(((place,), old))
    for way, obj in todo:
        for step, part in _parts(obj):
            if type(part) not in SCALARS and type(step) in SCALARS and id(part) not in found:
                found[id(part)] = (*way, step)
                todo.append((found[id(part)], part))
    return found


def follow(items: list[Any], way: Way) -> Any:
    obj: Any = items
    for step in way:
        obj = _inside(obj)[step]
    return obj


def _parts(obj: Any) -> Iterator[tuple[Any, Any]]:
    inside = _inside(obj)
    if isinstance(inside, dict):
        return iter(inside.items())
    return iter(()) if SCALARS.issuperset(map(type, inside)) else enumerate(inside)


def _inside(obj: Any) -> Any:
    """A library's object is not entered, since its key need not cover its attributes."""
    if isinstance(obj, (dict, list, tuple)):
        return obj
    return () if isinstance(obj, type) or library_of_class(type(obj)) else instance_dict(obj)
