"""The objects that a result may share with the program, and for which a copy would not do."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from ..report import Refusal
from ..state import containers
from ..state.anchors import found_in
from .call import Call


def objects_of(call: Call) -> dict[int, Any]:
    """By id, those in a call's key that can change, or that are compared by identity."""
    found: list[Any] = []
    for node, subject in call.graph.subjects.items():
        cls: Any = type(subject)
        if cls is FunctionType:
            found += subject.__closure__ or ()
        elif cls.__hash__ is None or cls.__eq__ is object.__eq__:
            found.append(subject)
        if node.bulk is not None:
            found += containers.nested(node)
    return {id(obj): obj for obj in found if obj is not None and not isinstance(obj, ModuleType)}


def check_closures(
    call: Call, reference: Callable[[Any], Any] | None, functions: list[FunctionType]
) -> None:
    """Raises `Refusal` if one of these, pickled by value, would lose sight of later changes."""
    objects = objects_of(call) if functions else {}
    for function in functions:
        held = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        for ident in found_in(held, objects):
            if not isinstance(objects[ident], type) and not (
                reference and reference(objects[ident])
            ):
                raise Refusal(
                    f"it holds {function.__qualname__}, which shares a variable or an object "
                    "with the caller",
                    "Return the data, and make that function outside",
                )
