"""pydantic models, without the compiled schema, which holds the addresses of classes."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..state import state_of
from .classes import describe_class

_DERIVED = frozenset(
    "__pydantic_core_schema__ __pydantic_validator__ __pydantic_serializer__ __signature__ "
    "__pydantic_parent_namespace__ __pydantic_setattr_handlers__ __pydantic_complete__".split()
)


@rule("pydantic.ModelMetaclass")
def model_class(cls: type, scope: Scope) -> Node:
    return describe_class(cls, _DERIVED.__contains__)


@rule("pydantic.BaseModel")
def model(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value))


@rule("pydantic.Decorator")
def decorator(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"cls_ref"})
