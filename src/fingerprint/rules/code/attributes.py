"""Keys a captured object by the attributes that code reads from it.

Look-ups are done statically, by Python's own rules. Wherever running code would decide the
answer, or the object goes somewhere that cannot be followed, all of the object counts.
"""

from __future__ import annotations

import collections
import functools
import os
import re
import types
from collections import defaultdict
from typing import Any

from ...bytecode.summary import summarise
from ...bytecode.usage import WHOLE, Path, Paths
from ...hashing import kinds
from ...hashing.node import Deferred, IfReadable, Node, labelled
from ...hashing.pins import has_stand_in
from ...hashing.registry import PLAIN, load_rules_for, users_rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class, library_of_namespace
from ..reading import ABSENT, class_attribute, instance_dict, is_tokenizer, own_tokenizer_state
from .hooks import known_getter

# Types whose attributes are looked up in the ordinary way.
_ORDINARY = (object, types.SimpleNamespace, tuple, list, dict, set, str, int, float, BaseException)
_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]
_ENVIRONMENT = type(os.environ)
LRU = type(functools.lru_cache(len))
_CLASS_NAMES = ("__doc__", "__annotations__", "__qualname__", "__module__")


class _Escapes(Exception):
    """The object goes somewhere that cannot be followed."""


def narrowed(value: Any, paths: Paths, *, as_self: bool = False) -> Any:
    """What stands for a value that is used in these ways. `as_self`: by a method of its own."""
    cls = type(value)
    if cls is _ENVIRONMENT:  # as with `os.environ`, code that reads it does not depend on all of it
        return Node(kinds.INERT, data="environment")
    if cls in PLAIN or cls is re.Pattern or paths == WHOLE:
        return value
    load_rules_for(cls)  # they may include a view
    return Deferred(view.dispatch(cls), value, (paths, as_self))


@functools.singledispatch
def view(obj: Any, detail: tuple[Paths, bool], scope: Scope) -> Any:
    paths, as_self = detail
    if users_rule(type(obj)) is None and not (has_stand_in(obj) or has_stand_in(type(obj))):
        try:
            return _Reader(obj).read(paths, as_self)
        except _Escapes:
            pass
    return obj if as_self else whole(obj, paths)


def whole(obj: Any, paths: Paths) -> Any:
    """All of an object, with any attribute that is read although its rule may drop it."""
    groups = grouped(paths)
    is_class = issubclass(type(obj), type)
    state = {} if is_class else instance_dict(obj)
    parts = {}
    for name, rest in groups.items():
        if _is_librarys_lazy_attribute(class_attribute(type(obj), name)):
            continue  # or the key would change with its first use
        value = state.get(name, ABSENT)
        if value is ABSENT and name not in _CLASS_NAMES:
            value = class_attribute(obj if is_class else type(obj), name)
            if hasattr(type(value), "__get__"):
                continue
        if value is not ABSENT:
            parts[f".{name}"] = IfReadable(narrowed(value, rest))
    # The rest may be parts that the rule hides, such as a property or a docstring.
    mentions = frozenset(name for name in groups if f".{name}" not in parts)
    return labelled(kinds.VIEW, {"": obj, **parts}, mentions=mentions, assigns=assigned(paths))


def _is_librarys_lazy_attribute(member: Any) -> bool:
    return type(member) is functools.cached_property and project_function(member.func) is None


def grouped(paths: Paths | set[Path]) -> dict[str, Paths]:
    """The paths that are read, by their first name."""
    groups: defaultdict[str, set[Path]] = defaultdict(set)
    for path in paths:
        if path and path[0][0] != "=":
            groups[path[0]].add(path[1:])
    return {name: frozenset(groups[name]) for name in sorted(groups)}


def assigned(paths: Paths | set[Path]) -> frozenset[str]:
    """The attributes that these paths set on the value itself."""
    return frozenset(path[0][1:] for path in paths if path and path[0][0] == "=")


def project_function(member: Any) -> types.FunctionType | None:
    """The project function that runs when `member` is called, through wrappers that only cache."""
    while type(member) is LRU or is_our_wrapper(member):
        member = member.__wrapped__
    if type(member) is types.FunctionType and library_of_namespace(member.__globals__) is None:
        return member
    return None


def is_our_wrapper(obj: Any) -> bool:
    """Whether this is what `cached` or `cache_key` returns, and not a wrapper around that."""
    function = type(obj) is types.FunctionType
    module = obj.__globals__.get("__name__") if function else type(obj).__module__
    homes = ("fingerprint.calls.decorators", "fingerprint.calls.generators")
    return module in homes and "__wrapped__" in instance_dict(obj)


class _Reader:
    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self.is_class = issubclass(type(obj), type)
        self.cls: type = type(obj)
        self.state = {} if self.is_class else instance_dict(obj)
        self.values: dict[str, Any] = {}
        self.methods: dict[str, Any] = {}
        self.todo: list[Path] = []
        owner = getattr(class_attribute(self.cls, "__getattribute__"), "__objclass__", None)
        if owner not in ((type,) if self.is_class else _ORDINARY):
            raise _Escapes
        if self.is_class and library_of_class(obj):
            raise _Escapes

    def read(self, paths: Paths, as_self: bool) -> Node:
        self.todo = list(paths)
        seen: set[Path] = set()
        while self.todo:
            path = self.todo.pop()
            if not path:
                raise _Escapes
            if path not in seen:
                seen.add(path)
                if path[0][0] == "=":
                    self._assign(path[0][1:])
                else:
                    self._look_up(path[0], path[1:])
        values = self.values
        if not self.is_class and is_tokenizer(self.cls):
            direct = {} if as_self else grouped(paths)
            values = own_tokenizer_state(values) | {k: values[k] for k in values if k in direct}
        parts = {f".{name}": member for name, member in self.methods.items()}
        for name, rest in grouped(seen).items():
            if name in values:
                value = values[name]
                label = f".{name} (value)" if name in self.methods else f".{name}"
                parts[label] = value if type(value) is Node else narrowed(value, rest)
        name = (self.obj if self.is_class else self.cls).__name__
        return labelled(kinds.VIEW, dict(sorted(parts.items())), name=name, assigns=assigned(seen))

    def _assign(self, name: str) -> None:
        hooks = (class_attribute(self.cls, hook) for hook in ("__setattr__", "__delattr__"))
        if any(type(hook) is not types.WrapperDescriptorType for hook in hooks):
            raise _Escapes
        member = class_attribute(self.cls, name)
        if _is_data_descriptor(member) and type(member) is not types.MemberDescriptorType:
            raise _Escapes

    def _look_up(self, name: str, rest: Path) -> None:
        member = class_attribute(self.cls, name)
        if self.is_class:
            if _is_data_descriptor(member) or class_attribute(self.obj, name) is ABSENT:
                raise _Escapes
            self._member(name, class_attribute(self.obj, name), rest)
        elif type(member) in (types.MemberDescriptorType, _FIELD):
            try:
                self.values[name] = member.__get__(self.obj)
            except AttributeError:
                self._absent(name)
        elif type(member) is property:
            if not self._read_by_rule(name, member.fget):
                self._no_hook()  # a getter that raises AttributeError would end up there
                self._method(name, member.fget)
        elif _is_data_descriptor(member):
            raise _Escapes
        elif name in self.state:
            self.values[name] = self.state[name]
            if type(member) is not functools.cached_property:
                return
            self._method(name, member.func)
        elif member is ABSENT:
            self._absent(name)
        else:
            self._member(name, member, rest)

    def _member(self, name: str, member: Any, rest: Path) -> None:
        """An attribute that a class supplies."""
        kind = type(member)
        if kind is staticmethod:
            self.values[name] = member.__func__
        elif not hasattr(kind, "__get__") or (self.is_class and kind is types.FunctionType):
            self.values[name] = member
        elif kind is functools.cached_property and not self.is_class:
            self._no_hook()
            self._method(name, member.func)
        elif rest:  # such as method.__self__
            raise _Escapes
        elif kind is classmethod and self.is_class:
            self._method(name, member.__func__)
        elif kind is classmethod and (function := project_function(member.__func__)):
            owner = narrowed(self.cls, summarise(function.__code__).first, as_self=True)
            self.methods[name] = labelled(kinds.METHOD, {"": member.__func__, "cls": owner})
        elif self.is_class:
            raise _Escapes
        else:
            self._method(name, member)

    def _method(self, name: str, member: Any) -> None:
        function = project_function(member)
        if function is None or (type(member) is LRU and _compares(self.cls)):
            raise _Escapes
        if name not in self.methods:
            self.methods[name] = member
            self.todo += summarise(function.__code__).first

    def _absent(self, name: str) -> None:
        if not self._read_by_rule(name, class_attribute(self.cls, "__getattr__")):
            self._no_hook()
            self.values[name] = Node(kinds.ABSENT)

    def _read_by_rule(self, name: str, getter: Any) -> bool:
        """Take the value from the rule for a library's getter, if there is one that knows it."""
        found = known_getter(getter)
        value = found(self.obj, name) if found else ABSENT
        if value is not ABSENT:
            self.values[name] = value
        return value is not ABSENT

    def _no_hook(self) -> None:
        if class_attribute(self.cls, "__getattr__") is not ABSENT:
            raise _Escapes


def _is_data_descriptor(member: Any) -> bool:
    return hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")


def _compares(cls: type) -> bool:
    """Whether `lru_cache` could take one instance for another."""
    return class_attribute(cls, "__eq__") is not object.__eq__
