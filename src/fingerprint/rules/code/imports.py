"""The modules that a function imports as it runs."""

from __future__ import annotations

import importlib.util
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ...bytecode.summary import BodyImport, Summary
from ...bytecode.usage import CHANGES_PATH
from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Deferred, IfReadable, Node, labelled
from ...hashing.pins import has_stand_in
from ...hashing.walk import Scope
from ...origins.libraries import locate, namespace_of
from .attributes import narrowed
from .modules import library_module, set_by_project
from .sources import all_sources


def imported(
    namespace: dict[str, Any], summary: Summary, scope: Scope
) -> Iterator[tuple[str, Any]]:
    """A part for each import. A project's module is imported to be read; a library never is."""
    for statement in summary.imports:
        name = "." * statement.level + statement.module
        label = name if statement.names else f"import {name}"
        value = _load(name, namespace, statement, scope)
        yield label, value if type(value) is Node else narrowed(value, statement.paths)
    if summary.imports_by_name:
        yield "importable modules", Deferred(all_sources, namespace)


def _is_code(part: Any) -> bool:
    return not issubclass(type(part), (IfReadable, Deferred, types.ModuleType))


def _package(namespace: Mapping[str, Any]) -> str:
    name = str(namespace.get("__name__"))
    default = name if "__path__" in namespace else name.rpartition(".")[0]
    return namespace.get("__package__") or default


def _load(name: str, namespace: Mapping[str, Any], statement: BodyImport, scope: Scope) -> Any:
    try:
        name = importlib.util.resolve_name(name, _package(namespace))
    except ImportError:  # the function meets the same error
        return Node(kinds.ABSENT)
    exists, library = locate(".".join([name, *statement.names[:1]]))
    if not exists:
        exists, library = locate(name)
    if library:
        module = sys.modules.get(name)
        if has_stand_in(module):
            return module
        # Whether or not the library is imported yet, these are the same.
        found = set_by_project(namespace_of(module), statement.paths, library) if module else ()
        parts = {label: part for label, part in found if _is_code(part)}
        named = library_module(name, library)
        return labelled(kinds.VIEW, {"": named, **parts}) if parts else named
    if not exists:
        if CHANGES_PATH in scope.revealed:
            raise UnhashableError(
                f"it imports {name}, which cannot be found before the code has changed sys.path; "
                "change sys.path outside the function"
            )
        return Node(kinds.ABSENT, hides={CHANGES_PATH: lambda _: None})
    before = set(sys.modules)
    try:
        module = __import__(name, fromlist=statement.names)
    except ImportError:
        return Node(kinds.ABSENT)
    except (Exception, SystemExit) as error:
        raise UnhashableError(f"importing {name} to read it failed ({error!r})") from error
    if not before.issuperset(sys.modules):
        scope.start_again()  # the new module may have added to a registry that was read earlier
    return module
