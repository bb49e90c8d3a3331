"""`torch.compile`, which changes a function's speed and not its result."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from .hooks import wrapper_rule


@wrapper_rule("torch")
def compiled_function(function: FunctionType) -> Any:
    if function.__globals__["__name__"].startswith("torch._dynamo"):
        return function.__dict__.get("__wrapped__")
    return None
