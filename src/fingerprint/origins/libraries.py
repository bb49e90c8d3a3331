"""The line between project code, which is read, and libraries, which are named."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ..hashing.errors import UnhashableError
from .distributions import owner

_HEAP_TYPE = 1 << 9
_STANDARD_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs"))
)


class Library(NamedTuple):
    name: str
    version: str | None = None
    files: bytes | None = None
    loaded: str | None = None  # the version in memory, if it is not the one on disk

    @property
    def standard(self) -> bool:
        return self is STANDARD


STANDARD = Library("standard library")
# This package has no version in keys, or each release would change them.
OURSELVES = Library("fingerprint")

_sides: dict[str, Library | str] = {}
_found: dict[tuple[str, Any], tuple[Any, Library | None]] = {}


def treat_as(
    package: str | types.ModuleType,
    side: Literal["project", "library"],
    *,
    version: str | None = None,
) -> None:
    """Move a package or module, with all below it, to one side of the line.

    The code of a "project" package is read. A "library" counts by name and version: `version`,
    or else its distribution's or its `__version__`.
    """
    name = package.__name__ if isinstance(package, types.ModuleType) else package
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"treat_as() takes a module or the name that imports it, not {package!r}")
    if side not in ("project", "library"):
        raise ValueError(f'the side is "project" or "library", not {side!r}')
    if version is not None and side == "project":
        raise ValueError("only a library has a version; project code is read")
    _sides[name] = side if version is None else Library(name, version)
    _found.clear()


def library_of_namespace(namespace: Mapping[str, Any]) -> Library | None:
    """The library that a module's globals belong to. None for project code."""
    name, spec = namespace.get("__name__"), namespace.get("__spec__")
    if type(name) is not str:
        return None
    file = namespace.get("__file__")
    known = _found.get((name, file))
    if known is None or known[0] is not spec:  # a reload makes a new spec
        folders = list(namespace.get("__path__") or ()) if file is None else ()
        known = _found[name, file] = spec, _classify(name, file, folders, spec)
    return known[1]


def library_of_module(name: Any) -> Library | None:
    """The library of an imported module, or of the nearest package above a made-up name."""
    while type(name) is str and name:
        module = sys.modules.get(name)
        if issubclass(type(module), types.ModuleType):
            return library_of_namespace(namespace_of(module))
        name = name.rpartition(".")[0]
    return None


def namespace_of(module: Any) -> dict[str, Any]:
    """A module's globals, without waking a lazy module."""
    found: dict[str, Any] = types.ModuleType.__getattribute__(module, "__dict__")
    return found


def locate(name: str) -> tuple[bool, Library | None]:
    """Whether a module can be imported, and its library. Imports nothing."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # imported, but made by hand
        return True, library_of_module(name)
    while spec and rest and not spec.has_location and spec.submodule_search_locations:
        # Several distributions, and the project too, can share a namespace package.
        folders = list(spec.submodule_search_locations)
        top = f"{top}.{rest[0]}"
        spec = importlib.machinery.PathFinder.find_spec(rest.pop(0), folders)
    if spec is None:
        return False, None
    file = spec.origin if spec.has_location else None
    folders = list(spec.submodule_search_locations or ())
    return True, _moved(name, _installed(top, file, folders, spec))


def library_of_class(cls: type) -> Library | None:
    """None also for a class that a library made for its caller, such as a named tuple."""
    module = cls.__module__
    library = library_of_module(module)
    if library is None:
        return None
    return library if exported(module, cls.__qualname__) is cls or is_native(cls) else None


def is_native(cls: type) -> bool:
    """Whether a class is written in C, or bound to C++ or Rust."""
    if not cls.__flags__ & _HEAP_TYPE or type(cls).__name__.startswith(("pybind11", "nb_")):
        return True
    natives = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return any(
        (type(member) in natives and member.__objclass__ is cls)
        or (type(member) is types.BuiltinFunctionType and member.__self__ is cls)
        for member in list(vars(cls).values())
    )


def exported(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def global_name(module: str, name: str, library: Library | None) -> str:
    if library is None:
        return name
    if library is OURSELVES:  # so that moving our code between modules changes no key
        module = OURSELVES.name
    elif library.standard:  # its private modules come and go between Pythons
        top, *rest = module.split(".")
        module = ".".join([top.lstrip("_"), *(part for part in rest if part[:1] != "_")])
    return f"{module}.{name}"


def _classify(name: str, file: Any, folders: Sequence[str], spec: Any) -> Library | None:
    if name in ("__main__", "__mp_main__"):
        return None
    library = _installed(name, file if type(file) is str else None, folders, spec)
    if library is None and file is None and not folders and "." in name:
        library = library_of_module(name.rpartition(".")[0])  # part of a compiled module
    library = _moved(name, library)
    if library and library.version and library not in _sides.values():
        # An upgrade does not reach a process that is already running.
        loaded = _declared_version(name.partition(".")[0])
        if loaded and not library.version.startswith(loaded.partition("+")[0]):
            return library._replace(loaded=loaded)
    return library


def _installed(name: str, file: str | None, folders: Sequence[str], spec: Any) -> Library | None:
    top = name.partition(".")[0]
    if top == __name__.partition(".")[0]:
        return OURSELVES
    if top in sys.stdlib_module_names or top in sys.builtin_module_names:
        if file is None and not folders:
            return STANDARD
        if file and file.startswith(_STANDARD_FOLDERS) and "site-packages" not in file:
            return STANDARD
        if file and os.path.basename(os.path.dirname(file)) == "lib-dynload":
            return STANDARD
    paths = [file] if file else [os.path.join(folder, "") for folder in folders]
    owners = [_owner(path) for path in paths]
    return owners[0] if owners and all(owners) else None


def _owner(path: str) -> Library | None:
    # Modules rename themselves, so the import root is looked for and not worked out.
    root = os.path.abspath(path) if path.endswith(os.sep) else os.path.dirname(path)
    while (parent := os.path.dirname(root)) != root:
        relative = os.path.relpath(path, root).replace(os.sep, "/")
        if path.endswith(os.sep):
            relative += "/"
        is_package = os.path.exists(os.path.join(root, "__init__.py"))
        if not is_package and (found := owner(root, relative)):
            return Library(*found)
        root = parent
    return None


def _moved(name: str, library: Library | None) -> Library | None:
    package = name
    while package and package not in _sides:
        package = package.rpartition(".")[0]
    side = _sides.get(package)
    if isinstance(side, Library):
        return side
    if side == "library":
        return library or Library(package, _declared_version(package))
    return None if side == "project" else library


def _declared_version(package: str) -> str | None:
    module = sys.modules.get(package)
    if not issubclass(type(module), types.ModuleType):
        return None
    version = namespace_of(module).get("__version__")
    return str(version) if isinstance(version, str) else None


def compiled_file(module: Any) -> str:
    """The file of a compiled project module, whose bytes stand for its code."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or not file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
        raise UnhashableError("it is compiled code that belongs to no library and no file")
    return str(file)
