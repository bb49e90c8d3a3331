"""Mako's templates, without the address and the time that compiling writes into them."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Ignoring, Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import state_of

_FROM_THE_MODULE = ("_code", "_mmarker", "callable_", "reserved_names")


@rule("mako.Template")
def template(value: Any, scope: Scope) -> Node:
    state = {name: part for name, part in state_of(value).items() if name not in _FROM_THE_MODULE}
    if value.uri == f"memory:{id(value):#x}":
        state |= {"uri": None, "module_id": None}
    stamps = {(id(vars(value.module)), name) for name in ("_modified_time", "_template_uri")}
    state["module"] = Ignoring(value.module, frozenset(stamps))
    return described(value, state)
