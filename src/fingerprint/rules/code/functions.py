"""Python functions and code objects."""

from __future__ import annotations

import builtins
import inspect
import re
import types
from collections.abc import Hashable, Iterator
from typing import Any

from ...bytecode.summary import Summary, parameters, summarise
from ...bytecode.usage import WHOLE
from ...hashing import kinds
from ...hashing.node import Deferred, Hidden, IfReadable, Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.scalars import leaf
from ...hashing.walk import Scope
from ...origins.libraries import (
    Library,
    exported,
    global_name,
    library_of_module,
    library_of_namespace,
)
from ..reading import ABSENT, instance_dict
from ..traces import TRACES
from .annotations import annotations_of
from .attributes import is_our_wrapper, narrowed
from .hooks import package_state, stands_for
from .imports import imported
from .modules import variable, whole_namespace

_REFLECTIVE = frozenset(map(id, (eval, exec, globals, locals)))
_DISPATCH = ("register", "dispatch", "registry", "_clear_cache", "__wrapped__")
_SHELLS = ("IPython", "ipykernel")
_BUILTINS = frozenset(name for name, value in vars(builtins).items() if callable(value))


def _module_name(obj: Any) -> str:
    return "__main__" if obj.__module__ == "__mp_main__" else str(obj.__module__)


def _docstrings(obj: Any) -> Any:
    nested = summarise(obj.__code__).docs if type(obj) is types.FunctionType else ()
    own = inspect.cleandoc(obj.__doc__) if type(obj.__doc__) is str else obj.__doc__
    return (own, *nested) if nested else own


# What a function or a class leaves out, until code asks for it.
DESCRIPTION: Hidden = {
    "__doc__": _docstrings,
    "__annotations__": lambda obj: IfReadable(Deferred(annotations_of, obj)),
    "__qualname__": lambda obj: obj.__qualname__,
    "__module__": _module_name,
    "__source__": lambda obj: IfReadable(Deferred(_source, obj)),
}


def _source(obj: Any, detail: None, scope: Scope) -> Any:
    return inspect.getsource(obj)


def _code(code: types.CodeType, summary: Summary) -> Node:
    where = f"{code.co_filename}:{code.co_firstlineno}"
    return leaf(kinds.CODE, summary.digest, where=where, code=(code,))


@rule(types.CodeType)
def code_object(code: types.CodeType, scope: Scope) -> Node:
    parts = {"name": code.co_name, "": _code(code, summarise(code))}
    return labelled("code object", parts, public=frozenset({"name"}))


@rule(types.FunctionType)
def function(value: types.FunctionType, scope: Scope) -> Any:
    library = library_of_namespace(value.__globals__)
    if library is None:
        return _project_function(value, scope)
    if is_our_wrapper(value):
        return value.__dict__["__stands_for__"]()
    return _library_function(value, library)


def _project_function(value: types.FunctionType, scope: Scope) -> Node:
    code, namespace = value.__code__, value.__globals__
    summary = summarise(code)
    labels, names, values = [""], [""], [_code(code, summary)]
    # A label enters the key and a name is shown, for parts whose names must not count.
    for label, name, part in _captured(value, summary, scope):
        labels.append(label)
        names.append(name)
        values.append(part)
    for name, part in imported(namespace, summary, scope):
        labels.append("import")
        names.append(name)
        values.append(part)
    if value.__dict__:
        for label, part in _own_attributes(value).items():
            labels.append(label)
            names.append(label)
            values.append(part)
    return Node(
        kinds.FUNCTION,
        values,
        labels=labels,
        names=names,
        data=value.__name__,
        name=value.__name__,
        # Each dataclass has a __repr__ that reads it.
        mentions=summary.mentions - {"__qualname__"}
        if code.co_name == "__repr__"
        else summary.mentions,
        hides=DESCRIPTION,
    )


def _captured(
    value: types.FunctionType, summary: Summary, scope: Scope
) -> Iterator[tuple[str, str, Any]]:
    """Defaults, the closure and globals, each by the attributes that the code reads."""
    namespace, ignored = value.__globals__, scope.ignored
    held: Any
    seen = []
    for name, default in _defaults(value):
        seen.append(default)
        if (id(value), name) not in ignored:
            label = f"default of {name}"
            yield label, label, narrowed(default, summary.variables.get(name, frozenset({()})))
    for name, cell in _cells(value, summary):
        if id(cell) in ignored:
            yield "closure", name, Node(kinds.IGNORED)
        else:
            seen.append(held := _contents(cell))
            part = Node(kinds.ABSENT) if held is ABSENT else narrowed(held, summary.variables[name])
            yield "closure", name, part
    for name, paths in summary.globals.items():
        if (id(namespace), name) in ignored:
            continue
        source = namespace if name in namespace else _builtins(value)
        held = source.get(name, ABSENT)
        if held is ABSENT or (name in _BUILTINS and _is_the_builtin(name, held)):
            continue
        seen.append(held)
        yield name, name, variable(source, name, paths)
    if summary.sees_globals or not _REFLECTIVE.isdisjoint(map(id, seen)):
        yield "globals()", "globals()", Deferred(whole_namespace, namespace)
    elif summary.runs_queries:  # pandas, polars and DuckDB look names up in the caller's frame
        text = " ".join([*summary.strings, *(item for item in seen if type(item) is str)])
        marked = "@" if summary.names.isdisjoint({"eval", "sql"}) else ""
        for name in sorted(namespace.keys() & re.findall(marked + r"(\w+)", text)):
            yield f"@{name}", name, IfReadable(namespace[name])


def _builtins(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = value.__builtins__
    return found


def binding(value: types.FunctionType, name: str) -> Hashable | None:
    """What identifies a variable that a function captures, for `Ignoring`."""
    summary = summarise(value.__code__)
    for found, cell in _cells(value, summary):
        if found == name:
            return id(cell)
    if name in summary.globals or name in summary.names & value.__globals__.keys():
        return id(value.__globals__), name
    return None


def _is_the_builtin(name: str, value: Any) -> bool:
    """Also true for what a notebook puts in the place of `open` and `input`."""
    if type(value) is types.BuiltinFunctionType or issubclass(type(value), type):
        return value is vars(builtins).get(name) and value.__module__ in ("builtins", "io", "_io")
    inner = value.__func__ if type(value) is types.MethodType else value
    is_function = type(inner) is types.FunctionType
    module = inner.__globals__.get("__name__") if is_function else type(inner).__module__
    return str(module).partition(".")[0] in (*_SHELLS, "_sitebuiltins")


def _defaults(value: types.FunctionType) -> list[tuple[str, Any]]:
    if not value.__defaults__ and not value.__kwdefaults__:
        return []
    positional = parameters(value.__code__)[: value.__code__.co_argcount]
    pairs = zip(reversed(positional), reversed(value.__defaults__ or ()), strict=False)
    return [*pairs, *sorted((value.__kwdefaults__ or {}).items())]


def _cells(value: types.FunctionType, summary: Summary) -> list[tuple[str, types.CellType]]:
    if not value.__closure__:
        return []
    cells = dict(zip(value.__code__.co_freevars, value.__closure__, strict=True))
    return [(name, cells[name]) for name in summary.free]


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _own_attributes(value: Any) -> dict[str, Any]:
    """A function's attributes, less those that `functools.wraps` copied from the one it wraps."""
    state = instance_dict(value)
    copied = instance_dict(state.get("__wrapped__"))
    return attributes(
        {
            name: part
            for name, part in list(state.items())
            if name not in TRACES.function_attributes and (copied.get(name, ABSENT) is not part)
        }
    )


def _library_function(value: types.FunctionType, library: Library) -> Any:
    code, state = value.__code__, value.__dict__
    module = value.__globals__["__name__"]
    if (wrapped := stands_for(value, module)) is not None:
        return wrapped
    name = global_name(module, code.co_qualname, library)
    parts: dict[str, Any] = {"library": library}
    if module == "functools" and "registry" in state:  # singledispatch, whose closure is a cache
        parts["registry"] = dict(state["registry"])
        parts |= {k: v for k, v in _own_attributes(value).items() if k[1:] not in _DISPATCH}
        return labelled(kinds.LIBRARY_FUNCTION, parts, data="functools.singledispatch", name=name)
    # What a library exports is the library's own affair, so a handle in it is no reason to refuse.
    is_exported = library_of_module(value.__module__) is not None and (
        exported(value.__module__, value.__qualname__) is value
    )

    def part(name: str, held: Any) -> Any:
        if is_exported or library.standard or callable(held) or isinstance(held, types.ModuleType):
            return held
        # Such as a trainer's settings, of which its lambda reads one.
        return narrowed(held, summarise(code).variables.get(name, WHOLE), as_self=True)

    if "<" in code.co_qualname or code.co_filename.startswith("<string"):
        # Lambdas and generated functions share a name, and a closure sets nested ones' defaults.
        parts["code"] = _code(code, summarise(code))
        parts.update((f"default of {key}", part(key, held)) for key, held in _defaults(value))
        if code.co_filename.startswith("<string"):
            known = summarise(code).globals.keys() & value.__globals__.keys()
            parts.update((key, IfReadable(value.__globals__[key])) for key in sorted(known))
    for key, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        parts[key] = None if (held := _contents(cell)) is ABSENT else part(key, held)
    if not is_exported and "<" in code.co_qualname:  # made for its caller, who may have added to it
        parts.update(_own_attributes(value))
    elif "__wrapped__" in state:
        parts[".__wrapped__"] = state["__wrapped__"]
    if is_exported:
        parts = {key: IfReadable(held) if key != "library" else held for key, held in parts.items()}
    parts.update(package_state(module))
    return labelled(kinds.LIBRARY_FUNCTION, parts, data=(name, value.__name__), name=name)


@rule(types.CellType)
def cell_object(cell: types.CellType, scope: Scope) -> Node:
    held = _contents(cell)
    return Node("cell", [] if held is ABSENT else [held])
