"""Project code and mocks that have been put into a library's classes."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Collection, Iterator, KeysView, Mapping
from typing import Any, NamedTuple

from ...hashing import registry
from ...hashing.node import Deferred, Node, labelled
from ...hashing.walk import Scope
from ...origins.libraries import is_native, library_of_class, library_of_module, namespace_of
from ...tables import ById
from ..instances import instance
from ..reading import instance_dict
from ..traces import TRACES
from .attributes import project_function

_IMMUTABLE = 1 << 8
_NEEDS_NO_DISTRIBUTION = sys.stdlib_module_names | {"fingerprint"}
_HOLDERS: dict[type, str] = {
    property: "fget",
    classmethod: "__func__",
    staticmethod: "__func__",
    types.MethodType: "__func__",
    functools.partial: "func",
    functools.partialmethod: "func",
}


class _Members:
    """A class's own members, with what has been found out about them."""

    def __init__(self, cls: type, members: dict[str, Any]) -> None:
        self.package = _package(cls.__module__)
        self.members = members

    def are_still(self, members: Mapping[str, Any]) -> bool:
        """By `is_`, since `id` calls the audit hook."""
        known = self.members
        return len(known) == len(members) and all(
            map(operator.is_, known.values(), members.values())
        )

    @functools.cached_property
    def patched(self) -> dict[str, Any]:
        return {name: member for name, member in self.members.items() if is_patch(member)}

    @functools.cached_property
    def has_guests(self) -> bool:
        """Whether any member is from another package. Asks for no distribution, which is slow."""
        modules = {module for member in self.members.values() for module in _modules_of(member)}
        others = {module for module in modules if _package(module) != self.package}
        if not set(map(_package, others)) <= _NEEDS_NO_DISTRIBUTION:
            return True
        return any(library_of_module(module) is None for module in others)


_seen = ById[_Members]()


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _modules_of(member: Any) -> list[Any]:
    """The modules of all that `is_patch` looks at."""
    if type(member) in _HOLDERS:
        member = getattr(member, _HOLDERS[type(member)])
    held = [member, *instance_dict(member).values()] if not issubclass(type(member), type) else []
    functions = [part for part in held if type(part) is types.FunctionType]
    classes = [part for part in [type(member), *held] if issubclass(type(part), type)]
    modules = [function.__globals__.get("__name__") for function in functions]
    modules += [cls.__module__ for cls in classes if not cls.__flags__ & _IMMUTABLE]
    if _is_mock_class(type(member)):
        modules.append(None)  # which is no package's, so a mock always counts as a guest
    return modules


def _members_along(cls: type) -> Iterator[_Members]:
    for base in cls.__mro__:
        if not base.__flags__ & _IMMUTABLE:
            members = vars(base).copy()
            seen = _seen.get(base)
            if seen is None or not seen.are_still(members):
                seen = _seen.set(base, _Members(base, members))
            yield seen


def patches(cls: type) -> dict[str, Any]:
    """The project's own methods on a library's class or its bases."""
    found: dict[str, Any] = {}
    for members in _members_along(cls):
        for name, member in members.patched.items():
            found.setdefault(f".{name}", member)
    return dict(sorted(found.items()))


def is_patch(member: Any) -> bool:
    """Whether using this member of a class or module runs the project's code, or a mock."""
    if type(member) in _HOLDERS:
        member = getattr(member, _HOLDERS[type(member)])
    cls = type(member)
    if function := project_function(member):
        # Generated methods have globals of their own.
        generated = function.__code__.co_filename.startswith(TRACES.generated_files)
        return not (generated and function.__name__.startswith("__"))
    if cls is types.FunctionType or issubclass(cls, type):
        return False
    if hasattr(cls, "__get__"):  # such as an accessor that the project registered with pandas
        held = list(instance_dict(member).values())
        return any(map(is_projects_class, [cls, *held]))
    return callable(member) and is_projects_class(cls)


def is_projects_class(cls: Any) -> bool:
    """Also true of a mock's class, and false of one that a library made and did not export."""
    if not issubclass(type(cls), type) or is_native(cls):
        return False
    if _is_mock_class(cls):
        return True
    return cls.__module__ in sys.modules and library_of_module(cls.__module__) is None


def _is_mock_class(cls: type) -> bool:
    return any(base.__name__ == "NonCallableMock" for base in cls.__mro__)


def patches_on_data(cls: type) -> dict[str, Any]:
    """As `patches`, but quick to say that there are none, and empty for a class of the project."""
    has_guests = any(members.has_guests for members in _members_along(cls))
    return patches(cls) if has_guests and library_of_class(cls) else {}


def _with_patches(cls: type, rule: registry.Rule) -> registry.Rule:
    """The rules for data leave the class out, so that a library's version does not count."""
    if cls.__flags__ & _IMMUTABLE or rule is instance:  # that one keeps the class
        return rule
    if _package(cls.__module__) in ("__main__", "fingerprint"):
        return rule
    if not (added := patches_on_data(cls)):
        return rule

    def unpatched(obj: Any, detail: None, scope: Scope) -> Any:
        return rule(obj, scope)

    def patched(obj: Any, scope: Scope) -> Any:
        node = rule(obj, scope)
        if type(node) is Node and any(part is cls for part in node.values):
            return node
        if type(node) is not Node or node.digest or node.labels is None or node.keyed:
            node = labelled("patched", {"": Deferred(unpatched, obj)}, name=cls.__name__)
        for label, member in added.items():
            node.add(label, member)
        return node

    return patched


registry.amendments.append(_with_patches)


class _Exports(NamedTuple):
    size: int  # of the module, when its classes were listed
    classes: list[tuple[type, KeysView[str]]]  # each with a live view of its members' names


_exports = ById[_Exports]()


def patches_in_package(package: types.ModuleType, names: Collection[str]) -> dict[str, Any]:
    """Patches with these names on a package's classes, whose instances its functions may return."""
    namespace = namespace_of(package)
    exports = _exports.get(package)
    if exports is None or exports.size != len(namespace):
        exported = [value for value in list(namespace.values()) if issubclass(type(value), type)]
        bases = {id(base): base for cls in exported for base in cls.__mro__}.values()
        classes = [(cls, vars(cls).keys()) for cls in bases if not cls.__flags__ & _IMMUTABLE]
        exports = _exports.set(package, _Exports(len(namespace), classes))
    found = {}
    for cls, members in exports.classes:
        if not members.isdisjoint(names):
            for name in members & names:
                member = vars(cls).get(name)
                if is_patch(member) and library_of_class(cls):
                    found[f"{cls.__name__}.{name}"] = member
    return found
