"""Ways to hear of a call to a function that raises no audit event, without changing it."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import inspect
import operator
import pkgutil
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..rules.code.hooks import wrapper_rule
from ..tables import ById
from . import places
from .context import live
from .entries import on_entry
from .reporting import Reporter, notice


class Arguments(NamedTuple):
    """Those of one call, without `self`."""

    positional: tuple[Any, ...]
    named: dict[str, Any]

    def get(self, position: int, *names: str) -> Any:
        if position < len(self.positional):
            return self.positional[position]
        return next((self.named[name] for name in names if name in self.named), None)

    @property
    def first(self) -> Any:
        return self.positional[0] if self.positional else next(iter(self.named.values()), None)


Look = Callable[[Reporter, Arguments], object]


def reads(reporter: Reporter, arguments: Arguments) -> None:
    reporter.read_all(arguments.first)


def reads_urls(reporter: Reporter, arguments: Arguments) -> None:
    """For a native client, which finds the same server as fsspec unless it is told of another."""
    if not any(map(arguments.named.get, ("storage_options", "filesystem"))):
        reporter.read_urls(arguments.first)


def reads_anywhere(reporter: Reporter, arguments: Arguments) -> None:
    reads(reporter, arguments)
    reads_urls(reporter, arguments)


def writes(reporter: Reporter, arguments: Arguments) -> None:
    reporter.write_all(arguments.first)


def writes_second(*names: str) -> Look:
    return lambda reporter, arguments: reporter.write_all(arguments.get(1, *names))


def tap(owner: Any, names: str, look: Look, frames_of: str = "") -> None:
    """Call `look` before each watched call to these members of a module or class.

    Members that this version of the library lacks are passed over. For `frames_of`, see `StandIn`.
    """
    stand_ins: dict[int, StandIn] = {}  # by the id of a module's function
    for name in names.split():
        member = inspect.getattr_static(owner, name, None)
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if member is None or type(member) is StandIn:
            continue
        if type(function) is types.FunctionType:
            on_entry(inspect.unwrap(function), functools.partial(_entered, look))
        else:
            stand_in = StandIn(member, look, frames_of)
            with contextlib.suppress(TypeError, AttributeError):  # an immutable type
                setattr(owner, name, stand_in)
            if isinstance(owner, types.ModuleType):
                stand_ins.setdefault(id(member), stand_in)
                _keep_picklable(member, f"{owner.__name__}:{name}")
    if stand_ins:
        _rebind(stand_ins)


_displaced: ById[str] = ById()  # where each function was, before its stand-in took the place


def _keep_picklable(original: Any, place: str) -> None:
    """pickle saves a function by its name, and refuses if that now leads to something else."""
    if inspect.isroutine(original) and not place.startswith("os:"):  # those are `posix`'s
        _displaced.set(original, place)
        copyreg.pickle(type(original), _reduced)


def _reduced(function: Any) -> Any:
    place = _displaced.get(function)
    return (pkgutil.resolve_name, (place,)) if place else function.__reduce__()


def _entered(look: Look, frame: types.FrameType) -> None:
    if live:
        notice(lambda reporter: look(reporter, arguments_of(frame)), frame.f_back)


def arguments_of(frame: types.FrameType) -> Arguments:
    code, variables = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    named = {name: variables[name] for name in code.co_varnames[:count]}
    names = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")]
    positional = [named[name] for name in names]
    if code.co_flags & inspect.CO_VARARGS:
        positional += variables[code.co_varnames[count]]
        count += 1
    if code.co_flags & inspect.CO_VARKEYWORDS:
        named |= variables[code.co_varnames[count]]
    return Arguments(tuple(positional), named)


def _rebind(stand_ins: dict[int, StandIn]) -> None:
    """Reach the project modules that have already done `from library import function`."""
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType:
            namespace = vars(module)
            file, is_main = namespace.get("__file__"), namespace.get("__name__") == "__main__"
            if str(namespace.get("__name__")).partition(".")[0] == "fingerprint":
                continue  # we keep the real ones, for speed
            if is_main or (type(file) is str and not places.is_installed(file)):
                held = list(namespace.items())
                namespace |= {name: stand_ins[id(v)] for name, v in held if id(v) in stand_ins}


_FORWARD = compile("__call__(*__args__, **__kwargs__)", __file__, "eval")


class StandIn:
    """Takes the place of a native function. It compares, pickles and is keyed as the original.

    A library that looks for variables in the frame of its caller is named in `frames_of`, and is
    called from a frame that has them.
    """

    __slots__ = ("__weakref__", "_frames_of", "_look", "_original")

    def __init__(self, original: Any, look: Look, frames_of: str = "") -> None:
        self._original, self._look, self._frames_of = original, look, frames_of

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if live:
            notice(self._look, sys._getframe().f_back, Arguments(args, kwargs))
        if not self._frames_of:
            return self._original(*args, **kwargs)
        frame = sys._getframe()
        while frame.f_back and _package_of(frame) in (self._frames_of, "fingerprint"):
            frame = frame.f_back
        call = {"__call__": self._original, "__args__": args, "__kwargs__": kwargs}
        return eval(_FORWARD, frame.f_globals, {**frame.f_locals, **call})

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        bind = getattr(type(self._original), "__get__", None)
        if bind is None:
            return self
        return StandIn(bind(self._original, instance, owner), self._look, self._frames_of)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        return getattr(object.__getattribute__(self, "_original"), name)

    # In place of a class that takes no new `__init__`.
    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._original)

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(cls, self._original)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[Any, ...]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    def __ror__(self, other: Any) -> Any:
        return other | self._original

    def __eq__(self, other: object) -> bool:
        return bool(self._original == (other._original if type(other) is StandIn else other))

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return operator.getitem, ((self._original,), 0)


_OWN = frozenset({*StandIn.__slots__, "__call__", "__mro_entries__", "__reduce_ex__"})


def _package_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@rule(StandIn)
def _stand_in(value: StandIn, scope: Scope) -> Any:
    return value._original


_wrapped: dict[Any, Any] = {}


def replace(owner: Any, name: str, make: Callable[[Any], Any]) -> None:
    """Replace a function or a method, once, by `make(original)`. It is keyed as the original."""
    original = vars(owner).get(name)
    if original is not None and original not in _wrapped:
        wrapper = functools.wraps(original)(make(original))
        _wrapped[wrapper] = original
        setattr(owner, name, wrapper)


def wrap(cls: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a method by `around(method, self, ...)`, where it is not enough to look on."""
    return lambda around: replace(cls, name, functools.partial(_while_watching, around))


def _while_watching(around: Callable[..., Any], method: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return around(method, *args, **kwargs) if live else method(*args, **kwargs)

    async def wait(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    return wait if inspect.iscoroutinefunction(method) else call


@wrapper_rule("fingerprint")
def _method_behind(function: types.FunctionType) -> Any:
    return _wrapped.get(function)
