"""polars expressions, with the Python functions in them.

polars hands such a function out only as a pickle, which has a module's function by name, and any
other with its file and line. So the pickle is loaded again, and what comes out is keyed.
"""

from __future__ import annotations

import inspect
import io
import json
import pickle
import re
from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described, instance

_PICKLE = re.compile(rb"\x80[\x04\x05]\x95")  # the protocol, then a frame


@rule("polars.Expr")
def expression(value: Any, scope: Scope) -> Any:
    if not _PICKLE.search(value.__getstate__()):
        return instance(value, scope)
    functions: list[Any] = []
    tree = _take_functions(_tree(value), functions)
    if not functions:
        return instance(value, scope)
    # JSON writes infinities and NaN alike, and the text tells them apart.
    node: Node = described(value, {"tree": json.dumps(tree), "text": str(value)})
    for function in functions:
        node.add("function", function)
    return node


def _tree(value: Any) -> Any:
    serialize = value.meta.serialize
    has_formats = "format" in inspect.signature(serialize).parameters  # since 1.0
    return json.loads(serialize(format="json") if has_formats else serialize())


def _take_functions(tree: Any, functions: list[Any], in_function: bool = False) -> Any:
    """The tree without its pickles, whose contents go to `functions`."""
    if type(tree) is dict:
        # A literal is the user's data, which must never be unpickled.
        return {
            name: part
            if name == "Literal"
            else _take_functions(part, functions, in_function or name == "function")
            for name, part in tree.items()
        }
    if type(tree) is not list:
        return tree
    if not in_function or not all(type(item) is int and 0 <= item < 256 for item in tree):
        return [_take_functions(item, functions, in_function) for item in tree]
    found = _PICKLE.search(bytes(tree))
    if found is None:
        return tree
    rest = io.BytesIO(bytes(tree[found.start() :]))
    functions.append(_Loader(rest).load())
    return [tree[: found.start()], list(rest.read())]


class _Loader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # cloudpickle gives a script's own class back, and would replace its methods with copies.
        if module.startswith("cloudpickle") and name == "_class_setstate":
            return lambda cls, state: cls
        return super().find_class(module, name)
