"""torch modules. Importing this module also registers the rules for tensors and TorchScript."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import torch

from ...hashing import kinds
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..code.patches import is_patch
from ..instances import described
from ..reading import required, state_of
from . import tensors, torchscript
from .configs import held_config, is_config

__all__ = ["tensors", "torchscript"]

_MEMBERS = ("_parameters", "_buffers", "_modules")
_COMPILING = frozenset({"_is_torch_compile", "_compiled_call_impl"})
_HOOK_OPTIONS = {
    "_forward_hooks": ("_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    "_forward_pre_hooks": ("_forward_pre_hooks_with_kwargs",),
}
_OPTIONS = frozenset(name for names in _HOOK_OPTIONS.values() for name in names)


@rule(torch.nn.Module)
def module(value: Any, scope: Scope) -> Any:
    return module_node(value, drop=torchscript.LOAD_PATHS)


@rule(torch.jit.ScriptModule)
def script_module(value: Any, scope: Scope) -> Any:
    return _with_hooks(value._c, state_of(value))


def _with_hooks(inner: Any, wrapper: dict[str, Any]) -> Any:
    """A wrapper is what it wraps, unless it has hooks or a `forward` of the project's."""
    added = [_hooks(wrapper, name) for name in _HOOK_OPTIONS if name in wrapper]
    if is_patch(wrapper.get("forward")):
        added.append([wrapper["forward"]])
    return Node("wrapped module", [inner, added]) if any(added) else inner


def module_node(value: Any, drop: Container[str] = ()) -> Node:
    own = state_of(value)
    state: dict[str, Any] = {}
    for name, part in own.items():
        if name.startswith("_") and name.endswith("_hooks") and isinstance(part, dict):
            if part and (hooks := _hooks(own, name)):
                state[name] = hooks
        elif is_config(part):
            state[name] = held_config(value, part)
        elif name not in _MEMBERS and name not in _OPTIONS and name not in _COMPILING:
            state[name] = part
    order = [list(required(own, name)) for name in _MEMBERS]
    node = described(value, state, drop=drop)
    for group in _MEMBERS:
        for name, member in own[group].items():
            node.add(f".{name}", member)
    node.data = tuple(map(len, order))
    return node


def _hooks(state: dict[str, Any], name: str) -> list[Any]:
    """Hooks in order, without their handles' numbers, which count all hooks in the process."""
    options = [state.get(option, {}) for option in _HOOK_OPTIONS.get(name, ())]
    return [
        (hook, *(number in option for option in options))
        for number, hook in state[name].items()
        if not _captures_outputs(hook)
    ]


def _captures_outputs(hook: Any) -> bool:
    """transformers leaves these behind after one call with `output_hidden_states`."""
    module = getattr(hook, "__module__", None) or ""
    name = getattr(hook, "__name__", "")
    return name == "output_capturing_hook" and module.startswith("transformers.")


@rule("torch.OptimizedModule")
def compiled_module(value: Any, scope: Scope) -> Any:
    """`torch.compile` changes the speed, not the result."""
    state = state_of(value)
    return _with_hooks(required(required(state, "_modules"), "_orig_mod"), state)


@rule("torch.RemovableHandle")
def hook_handle(value: Any, scope: Scope) -> Node:
    return Node(kinds.INERT, data="hook handle", name="hook handle")
