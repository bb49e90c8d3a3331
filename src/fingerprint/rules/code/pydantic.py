"""pydantic models, without the compiled schema, which holds the addresses of classes."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Deferred, Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import required, state_of
from .annotations import annotations_of, globals_of, with_referents


@rule("pydantic.BaseModel")
def model(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value))


@rule("pydantic.Decorator")
def decorator(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    state.pop("cls_ref", None)  # it holds the class's address
    return described(value, state)


@rule("pydantic.TypeAdapter")
def adapter(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    target = with_referents(required(state, "_type"), globals_of(state.get("_module_name")))
    return described(value, {"type": target, "config": required(state, "_config")})


@rule("pydantic.ValidateCallWrapper")
def validated_call(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    parts = {
        "class": type(value),
        "": required(state, "function"),
        "annotations": Deferred(annotations_of, required(state, "schema_type")),
        "config": required(state, "config_wrapper").config_dict,
        "validate_return": required(state, "validate_return"),
    }
    return labelled("validated call", parts)
