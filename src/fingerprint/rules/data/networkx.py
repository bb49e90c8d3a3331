"""networkx graphs, without the views and conversions that they keep after use."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..unused import as_unused, filled_properties


@rule("networkx.Graph")
def graph(value: Any, scope: Scope) -> Node:
    views = filled_properties(value, "networkx")
    return as_unused(value, scope, reset={"__networkx_cache__": {}}, unset=views)
