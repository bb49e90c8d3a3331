"""Turns a function, its options and its arguments into a call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pathlib
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from ..bytecode.summary import summarise
from ..hasher import announce
from ..hashing.node import Deferred, Ignoring, labelled
from ..hashing.scalars import SCALARS
from ..rules.code.attributes import narrowed, project_function
from ..rules.code.functions import binding
from .call import Call, Slot
from .drift import Drift
from .parameters import Parameters
from .versions import captured_data

_MOST_INSTANCES = 1024


def names_from(ignore: str | Iterable[str]) -> frozenset[str]:
    return frozenset([ignore] if isinstance(ignore, str) else ignore)


def innermost(function: Any) -> Any:
    """The function under any decorators, `partial` and method binding."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, types.MethodType):
            function = function.__func__
        else:
            return function


def captured_variables(function: Any, names: Iterable[str]) -> dict[str, Hashable]:
    """Those of `names` that the function captures, each with what identifies it."""
    inner = innermost(function)
    if not isinstance(inner, types.FunctionType):
        return {}
    return {name: found for name in names if (found := binding(inner, name)) is not None}


def identify(function: Any) -> tuple[str, str]:
    """A function's name, and its name with its module or script."""
    inner = innermost(function)
    inner = inner if hasattr(inner, "__qualname__") else type(inner)
    module = getattr(inner, "__module__", None)
    if module in ("__main__", "__mp_main__"):
        module = pathlib.PurePath(
            getattr(inner, "__globals__", {}).get("__file__", "__main__")
        ).stem
    return inner.__name__, f"{module}.{inner.__qualname__}"


class Keyer:
    def __init__(
        self, function: Callable[..., Any], ignore: str | Iterable[str], depends: Any, version: Any
    ) -> None:
        self.function, self.version = function, version
        self.name, self.full_name = identify(function)
        self.ignore = names_from(ignore)
        self.depends = depends if isinstance(depends, (list, tuple)) else [depends]
        self.asked = False
        self.drifts: dict[str, Drift] = {}
        self._instances: dict[tuple[int, str], tuple[Any, Drift]] = {}
        self._known: Parameters | None = None
        known = self._parameters.defaults.keys() | captured_variables(function, self.ignore).keys()
        if unknown := sorted(self.ignore - known, key=str):
            raise ValueError(
                f"ignore= names {unknown[0]!r}, which is neither a parameter of {self.name} "
                "nor a variable that it captures"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without what holds the addresses of this process."""
        state: dict[str, Any] = vars(self) | {"_instances": {}, "_known": None}
        state.pop("_ignored", None)
        return state

    @property
    def _parameters(self) -> Parameters:
        """Read again if the function was changed in place, as a notebook's autoreload does."""
        if self._known is None or not self._known.is_current():
            self._known = Parameters(self.function, innermost(self.function))
        return self._known

    @functools.cached_property
    def _ignored(self) -> frozenset[Hashable]:
        defaults = [(id(innermost(self.function)), name) for name in self.ignore]
        return frozenset([*defaults, *captured_variables(self.function, self.ignore).values()])

    def stands_for(self) -> Any:
        """What another key sees of the decorated function."""
        code = self._code(self.function)
        if not self.depends and self.version is None:
            return code
        return labelled("cached", {"": code, **dict(self._options())}, name=self.name)

    def key(self, /, *args: Any, **kwargs: Any) -> str:
        """The key of a call with these arguments. The function does not run."""
        self.asked = True
        return self.call(args, kwargs).key

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call = self._call(args, kwargs)
        announce(call.graph)
        return call

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        options = (Slot(label, value) for label, value in self._options())
        return Call(self.name, [self._function_slot(), *self._arguments(args, kwargs), *options])

    def bare_call(self) -> Call:
        """The function without arguments."""
        return Call(self.name, [self._function_slot()])

    def watching(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AbstractContextManager[None]:
        """Notes what a call that no store runs does to its own state, once keys are in use."""
        if self.asked:
            with contextlib.suppress(TypeError):  # the call itself needs no key
                return self._call(args, kwargs).running()
        return contextlib.nullcontext()

    def _function_slot(self) -> Slot:
        return Slot("", self._code(self.function), self._drift(""))

    def _options(self) -> Iterable[tuple[str, Any]]:
        if self.version is not None:
            yield "version=", self.version
            yield "function name", self.full_name  # without code, only this tells functions apart
        if self.depends:
            yield "depends=", [item() if _is_thunk(item) else item for item in self.depends]

    def _code(self, value: Any) -> Any:
        if self.version is not None and self.name != "<lambda>":
            value = Deferred(captured_data, value)
        return Ignoring(value, self._ignored) if self.ignore else value

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Slot]:
        parameters = self._parameters
        bound = parameters.bind(args, kwargs)
        if bound is None:
            named = {name: kwargs[name] for name in kwargs if name not in self.ignore}
            return [Slot("*", args), Slot("**", named)]
        slots = []
        if parameters.decorated:
            slots.append(Slot("arguments given", [n for n in bound.given if n not in self.ignore]))
        for name, value in bound.values.items():
            if name in self.ignore:
                continue
            if name != parameters.own:
                slots.append(Slot(name, value, self._argument_drift(name, value, parameters)))
                continue
            slots.append(Slot(name, self._code(self._narrowed(value)), self._instance(value)))
            if self.version is not None:  # a subclass's own code is not read
                cls = value if isinstance(value, type) else type(value)
                slots.append(Slot(f"class of {name}", cls.__qualname__))
        return slots

    def _argument_drift(self, name: str, value: Any, parameters: Parameters) -> Drift | None:
        cls = type(value)
        if cls in SCALARS:
            return None
        if value is parameters.defaults[name]:
            return self._drift(name)
        has_state = cls.__dictoffset__ and cls.__weakrefoffset__
        return self._instance(value, name) if has_state else None

    def _narrowed(self, instance: Any) -> Any:
        function = project_function(self.function)
        if function is None:
            return instance
        return narrowed(instance, summarise(function.__code__).first, as_self=True)

    def _drift(self, name: str) -> Drift:
        return self.drifts.get(name) or self.drifts.setdefault(name, Drift(name))

    def _instance(self, instance: Any, argument: str = "") -> Drift:
        """What calls did to one instance says nothing about another."""
        ident, instances = (id(instance), argument), self._instances
        if ident not in instances:
            try:
                keeper = weakref.ref(instance, lambda _: instances.pop(ident, None))
            except TypeError:
                keeper = instance
                if len(instances) >= _MOST_INSTANCES:
                    instances.clear()
            return instances.setdefault(
                ident, (keeper, Drift(argument, of_argument=bool(argument)))
            )[1]
        return instances[ident][1]


def _is_thunk(item: Any) -> bool:
    """A function to call for the value. A helper, a tokenizer or a model is a value itself."""
    if not callable(item) or isinstance(item, type):
        return False
    is_function = isinstance(item, functools.partial) or inspect.isroutine(item)
    try:
        signature = inspect.signature(item)
        signature.bind()
    except TypeError:
        return False
    except ValueError:  # a builtin with no signature, such as time.time
        return is_function
    return is_function or not signature.parameters
