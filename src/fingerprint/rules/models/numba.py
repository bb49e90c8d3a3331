"""numba's functions, by their Python code and options, compiled or not."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described


@rule("numba.Dispatcher")
def jitted(value: Any, scope: Scope) -> Node:
    # Signatures count only where no more can be added: arguments are then cast to them.
    signatures = None if value._can_compile else value.nopython_signatures
    return _compiled(value, value, signatures)


@rule("numba.DUFunc")
def vectorized(value: Any, scope: Scope) -> Node:
    signatures = value.types if value._frozen else None
    return _compiled(value, value._dispatcher, signatures, identity=value.identity)


@rule("numba.GUFunc")
def generalized(value: Any, scope: Scope) -> Node:
    builder = value.gufunc_builder
    signatures = value.types if value._frozen else None
    settings = {"layout": builder.signature, "writable": getattr(builder, "writable_args", ())}
    return _compiled(value, builder.nb_func, signatures, identity=builder.identity, **settings)


def _compiled(value: Any, dispatcher: Any, signatures: Any, **settings: Any) -> Node:
    options = dispatcher.targetoptions
    parts = {
        "py_func": dispatcher.py_func,
        "options": {name: options[name] for name in sorted(options)},
        "locals": {name: str(kind) for name, kind in sorted(dispatcher.locals.items())},
        "signatures": signatures and [str(signature) for signature in signatures],
    }
    return described(value, parts | settings)
