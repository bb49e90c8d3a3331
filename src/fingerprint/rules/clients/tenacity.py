"""tenacity's wrappers, by function and policy, without the statistics of their last call."""

from __future__ import annotations

import threading
from types import FunctionType
from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_module
from ..code.hooks import wrapper_rule
from ..unused import as_unused

_NO_STATISTICS: dict[str, Any] = {}


@rule("tenacity.BaseRetrying")
def policy(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"_local": threading.local()})


@wrapper_rule("tenacity")
def wrapper(function: FunctionType) -> FunctionType | None:
    """A twin that has never been called. Its closure holds the function and the policy."""
    statistics = vars(function).get("statistics", _NO_STATISTICS)
    if statistics is _NO_STATISTICS or library_of_module(function.__module__):
        return None
    twin = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__module__, twin.__qualname__ = function.__module__, function.__qualname__
    vars(twin).update(vars(function), statistics=_NO_STATISTICS)
    return twin
