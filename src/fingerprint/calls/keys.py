"""Turns a function, its options and its arguments into a call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..bytecode.summary import summarise
from ..hasher import RECORD, announce
from ..hashing.node import Deferred, labelled
from ..rules.code.attributes import narrowed, project_function
from ..rules.code.marimo import without_cell
from ..runs import Run
from ..state.overlooked import FirstCounts, table
from ..state.reuse import Reuse
from ..state.variables import Variable
from ..store.settings import setting
from .call import Call, Slot
from .ignoring import Ignores, innermost
from .parameters import Parameters
from .versions import captured_data


def identify(function: Any) -> tuple[str, str]:
    """A function's name, and its name with its module or script."""
    inner = innermost(function)
    inner = inner if hasattr(inner, "__qualname__") else type(inner)
    module = getattr(inner, "__module__", None)
    if module in ("__main__", "__mp_main__"):
        script = getattr(inner, "__globals__", {}).get("__file__", "__main__")
        module = pathlib.PurePath(script).stem
    namespace = getattr(inner, "__globals__", {})
    qualified = without_cell(inner.__qualname__, namespace)
    return without_cell(inner.__name__, namespace), f"{module}.{qualified}"


def code_in_key(code: Any, name: str, version: Any) -> Any:
    """With `version=`, only the data that the code reaches counts."""
    return code if version is None or name == "<lambda>" else Deferred(captured_data, code)


def options_in_key(full_name: str, version: Any, depends: Any) -> Iterable[tuple[str, Any]]:
    if version is not None:
        yield "version=", version
        yield "function name", full_name  # without code, only this tells functions apart
    if depends := depends if isinstance(depends, (list, tuple)) else [depends]:
        yield "depends=", [item() if _is_thunk(item) else item for item in depends]


class Keyer:
    def __init__(
        self, function: Callable[..., Any], ignore: str | Iterable[str], depends: Any, version: Any
    ) -> None:
        self.function, self.version = function, version
        self.name, self.full_name = identify(function)
        self.depends = depends if isinstance(depends, (list, tuple)) else [depends]
        self.asked = False
        self._counts: FirstCounts = []
        self._has_travelled = False
        self._known: Parameters | None = None
        self._reuse = Reuse()
        self.ignores = Ignores(ignore, function, self._parameters.defaults)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": None, "_has_travelled": True}

    @property
    def _parameters(self) -> Parameters:
        """Read again if the function was changed in place, as a notebook's autoreload does."""
        if self._known is None or not self._known.is_current():
            self._known = Parameters(self.function, innermost(self.function))
        return self._known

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
        if self._has_travelled:  # not while it is unpickled, when its cells may still be empty
            table.inherit(self._counts)
            self._has_travelled = False
        call = self._call(args, kwargs)
        self._counts = call.first_counts()
        if setting(RECORD):
            announce(call.graph)
        return call

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        slots = [self._function_slot(), *self._arguments(args, kwargs)]
        if self.depends or self.version is not None:
            slots += (Slot(label, value) for label, value in self._options())
        call = Call(self.name, slots, self.ignores, earlier=self._reuse.offer())
        self._reuse.learn(slots[0].value, call.state)
        return call

    def bare_call(self) -> Call:
        """The function without arguments."""
        return Call(self.name, [self._function_slot()])

    @contextlib.contextmanager
    def watching(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Any]:
        """Once keys are in use, what a call puts in a memo or loads must not move them.

        Gives a context manager, inside which the function's own code is to run.
        """
        call = None
        if self.asked:
            with contextlib.suppress(TypeError):  # the call itself needs no key
                call = self._call(args, kwargs)
        if call is None or not call.carriers:
            yield contextlib.nullcontext()
            return
        with call.running() as outcome:
            yield Run(interval=outcome.interval)

    def _function_slot(self) -> Slot:
        return Slot("", self._code(self.function))

    def _options(self) -> Iterable[tuple[str, Any]]:
        return options_in_key(self.full_name, self.version, self.depends)

    def _code(self, value: Any) -> Any:
        return self.ignores.apply(code_in_key(value, self.name, self.version))

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Slot]:
        parameters, ignores = self._parameters, self.ignores
        bound = parameters.bind(args, kwargs)
        if bound is None:
            named = {name: kwargs[name] for name in kwargs if name not in ignores.names}
            return [Slot("*", args), Slot("**", named)]
        slots = []
        if parameters.decorated:
            slots.append(
                Slot("arguments given", [n for n in bound.given if n not in ignores.names])
            )
        for name, value in bound.values.items():
            if name in ignores.names:
                continue
            if name != parameters.own:
                part = ignores.apply_to_argument(name, value, value)
                slots.append(Slot(name, part, self._default(name, value)))
                continue
            part = self._code(ignores.without_attributes(name, value, self._narrowed(value)))
            slots.append(Slot(name, part))
            if self.version is not None:  # a subclass's own code is not read
                cls = value if isinstance(value, type) else type(value)
                slots.append(Slot(f"class of {name}", cls.__qualname__))
        return slots

    def _default(self, name: str, value: Any) -> Variable | None:
        """A default that is a container lasts from call to call, like a captured variable."""
        if type(value) in (list, dict) and value is self._parameters.defaults[name]:
            return Variable("local", innermost(self.function), name)
        return None

    def _narrowed(self, instance: Any) -> Any:
        function = project_function(self.function)
        if function is None:
            return instance
        return narrowed(instance, summarise(function.__code__).first, as_self=True)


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
