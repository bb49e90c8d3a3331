"""Annotations, with the project's classes and aliases that those in quotes refer to."""

from __future__ import annotations

import inspect
import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ...hashing.node import IfReadable, labelled
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class, namespace_of
from ..reading import ABSENT, instance_dict

_DOTTED_NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")


def annotations_of(owner: Any, detail: None, scope: Scope) -> Any:
    try:
        found = inspect.get_annotations(owner)
    except NameError:  # since 3.14, a type that exists only for type checkers
        return owner.__annotate__
    return with_referents(
        found, getattr(owner, "__globals__", None) or globals_of(owner.__module__)
    )


def globals_of(module: Any) -> Mapping[str, Any]:
    found = sys.modules.get(module)
    return namespace_of(found) if isinstance(found, types.ModuleType) else {}


def with_referents(annotation: Any, namespace: Mapping[str, Any]) -> Any:
    referents: dict[str, Any] = {}
    todo = list(annotation.values()) if type(annotation) is dict else [annotation]
    while todo:
        for name in _quoted_names(todo.pop()):
            value = _look_up(name, namespace)
            if name not in referents and value is not ABSENT and _may_be_the_projects(name, value):
                referents[name] = IfReadable(value)
                todo.append(value)
    if not referents:
        return annotation
    return labelled("annotations", {"": annotation, **dict(sorted(referents.items()))})


def _quoted_names(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        yield from _DOTTED_NAME.findall(re.sub(r"Literal\[.*?\]", "", annotation))
    elif typing.get_origin(annotation) is not typing.Literal:
        for argument in typing.get_args(annotation):
            yield from _quoted_names(argument)


def _look_up(name: str, namespace: Mapping[str, Any]) -> Any:
    first, *rest = name.split(".")
    value = namespace.get(first, ABSENT)
    for part in rest:
        value = (vars(value) if isinstance(value, type) else instance_dict(value)).get(part, ABSENT)
    return value


def _may_be_the_projects(name: str, value: Any) -> bool:
    """False for a library's name imported as it is, which a worker's `__main__` would lack."""
    if isinstance(value, type) and library_of_class(value) is None:
        return True
    if isinstance(value, types.ModuleType):
        return False
    own_name = getattr(value, "__name__", None) == name.rpartition(".")[2]
    return not (own_name and (isinstance(value, type) or hasattr(typing, value.__name__)))
