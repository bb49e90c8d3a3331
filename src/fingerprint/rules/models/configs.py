"""A transformers config, as a torch module holds it.

Saving a model writes its class and its weights' dtype to its config. Those fields count only where
they say something else, or where code reads them.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from typing import Any

from ...bytecode.summary import summarise
from ...hashing.node import Deferred, Node
from ...hashing.walk import Scope
from ..reading import state_of

_DTYPE = ("dtype", "torch_dtype")
_SAVED = frozenset({"architectures", *_DTYPE})
# The classes whose own code reads the dtype only to load or save.
_BASES = ("transformers.modeling_utils", "torch.nn.modules.module")


def is_config(value: Any) -> bool:
    cls = type(value)
    return cls.__name__.endswith("Config") and any(
        base.__name__.lower() == "pretrainedconfig" for base in cls.__mro__
    )


def held_config(module: Any, config: Any) -> Deferred:
    return Deferred(_config, config, _dtype_counts(module, config))


def _config(config: Any, dtype_counts: bool, scope: Scope) -> Node:
    node: Node = scope.pickler.describe(config, scope)
    for position, label in reversed(list(enumerate(node.labels or ()))):
        if label[1:] in _SAVED:
            node.drop(position)
    dtype = _dtype(config)
    hides = {"architectures": lambda _: config.architectures, "torch_dtype": lambda _: dtype}
    if dtype_counts:
        node.add("dtype", dtype)
    elif dtype is None:
        # Code that reads `config.dtype` can tell None from the weights' dtype. Either name is
        # common alone, so ask whether code has the one, and only then whether it has the other.
        hides["dtype" if "config" in scope.revealed else "config"] = lambda _: None
    node.hides = {**(node.hides or {}), **hides}
    return node


def _dtype(config: Any) -> str | None:
    """Its name. Saving writes text where loading gives a torch dtype."""
    state = state_of(config)
    dtype = state.get("dtype") or state.get("torch_dtype")
    return None if dtype is None else str(dtype).removeprefix("torch.")


def _dtype_counts(module: Any, config: Any) -> bool:
    # Flash attention casts a quantized model's inputs to it.
    cls: type = type(module)
    if _reads_dtype(cls) or "_is_quantized" in state_of(config):
        return True
    dtype = _dtype(config)
    if dtype is None or not hasattr(cls, "save_pretrained"):
        return False
    weights = next((weight for weight in module.parameters() if weight.is_floating_point()), None)
    return weights is None or str(weights.dtype) != f"torch.{dtype}"


@functools.lru_cache(maxsize=256)
def _reads_dtype(cls: type) -> bool:
    """Whether a method reads `self.config.dtype`, or that of a part of the module."""
    methods = [
        inspect.unwrap(member)
        for base in cls.__mro__
        if base.__module__ not in _BASES
        for name, member in vars(base).items()
        if inspect.isfunction(member) and name != "__init__"
    ]
    return any(
        owner.endswith("config") and name in _DTYPE
        for method in methods
        if inspect.isfunction(method) and set(_DTYPE).intersection(method.__code__.co_names)
        for path in summarise(method.__code__).first
        for owner, name in itertools.pairwise(path)
    )
