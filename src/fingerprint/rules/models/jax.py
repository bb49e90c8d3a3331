"""`jax.jit`'s functions, by their Python code and options, without its file and line."""

from __future__ import annotations

from typing import Any

from ...hashing.node import labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_module
from ..instances import instance
from ..reading import required, state_of

_SOURCE = ("fun_sourceinfo", "fun_signature")


@rule("jaxlib.PjitFunction")
def jitted(value: Any, scope: Scope) -> Any:
    state = state_of(value)
    info = state.get("_jit_info")
    if info is None:  # older releases keep the options in a closure, beside the file and line
        return instance(value, scope)
    options = info._asdict() if hasattr(info, "_asdict") else state_of(info)
    parts = {
        "library": library_of_module("jax"),
        "": required(state, "_fun"),
        "options": {name: option for name, option in options.items() if name not in _SOURCE},
    }
    return labelled("jitted function", parts)
