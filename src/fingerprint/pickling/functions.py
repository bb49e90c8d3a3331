"""Lambdas and local functions, which no name leads to, pickled by value.

Their code, defaults and closure are stored. Their globals stay those of their module, so they see
what the originals would. Stored pickles name the functions that rebuild them, which cannot move.
"""

from __future__ import annotations

import importlib
import marshal
import pickle
import sys
from importlib.util import MAGIC_NUMBER
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from ..origins.libraries import namespace_of

_FACTS = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


def has_a_name(function: FunctionType) -> bool:
    """Whether pickle would find it."""
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def reduce(function: FunctionType) -> Any:
    module = function.__globals__.get("__name__")
    if getattr(sys.modules.get(str(module)), "__dict__", None) is not function.__globals__:
        raise pickle.PicklingError(f"the globals of {function.__qualname__} are no module's")
    facts = {name: getattr(function, name) for name in (*_FACTS, "__annotations__", "__dict__")}
    code = MAGIC_NUMBER + marshal.dumps(function.__code__)
    return rebuilt, (code, Globals(str(module)), function.__closure__), facts, None, None, filled


def reduce_method(method: MethodType) -> Any:
    """Pickle goes by its function's name, under which a factory's product is not found."""
    function, owner = method.__func__, method.__self__
    if type(function) is not FunctionType:
        return NotImplemented
    cls = owner if isinstance(owner, type) else type(owner)
    members = {name: m for base in reversed(cls.__mro__) for name, m in vars(base).items()}
    for name in (function.__name__, *members):
        member = members.get(name)
        if function is (member.__func__ if type(member) is classmethod else member):
            return getattr, (owner, name)
    return bound, (function, owner)


def reduce_cell(cell: CellType) -> Any:
    """Its content comes afterwards, since that may be the function itself."""
    try:
        return empty_cell, (), {"cell_contents": cell.cell_contents}, None, None, filled
    except ValueError:
        return empty_cell, ()


def reduce_module(module: ModuleType) -> Any:
    if sys.modules.get(module.__name__) is not module:
        return NotImplemented
    return importlib.import_module, (module.__name__,)


class Globals:
    def __init__(self, module: str) -> None:
        self.module = module

    def __reduce__(self) -> Any:
        return globals_of, (self.module,)


def globals_of(module: str) -> dict[str, Any]:
    return namespace_of(importlib.import_module(module))


def rebuilt(code: bytes, namespace: dict[str, Any], closure: Any) -> FunctionType:
    if not code.startswith(MAGIC_NUMBER):
        raise pickle.UnpicklingError("it holds a function that another Python compiled")
    return FunctionType(marshal.loads(code[len(MAGIC_NUMBER) :]), namespace, closure=closure)


def bound(function: FunctionType, owner: Any) -> MethodType:
    return MethodType(function, owner)


def empty_cell() -> CellType:
    return CellType()


def filled(obj: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(obj, name, value)
