"""`cache_key` and `cached`."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, overload

from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..origins.libraries import exported
from ..store.stores import Location, absolute
from .engine import Engine
from .keys import Keyer
from .protocols import Cached, Keyed

P = ParamSpec("P")
R = TypeVar("R")

_TAKE_ARGUMENTS = ("key", "why", "refresh")


@overload
def cache_key(function: Callable[P, R], /) -> Keyed[P, R]: ...
@overload
def cache_key(
    *, ignore: Iterable[str] = (), depends: Any = (), version: Any = None
) -> Callable[[Callable[P, R]], Keyed[P, R]]: ...
def cache_key(
    function: Any = None, /, *, ignore: Iterable[str] = (), depends: Any = (), version: Any = None
) -> Any:
    """Add `.key(*args, **kwargs)` to a function, and store nothing. The options are `cached`'s."""

    def decorate(target: Any) -> Any:
        return _decorate(target, lambda inner: _keyed(Keyer(inner, ignore, depends, version)))

    return decorate if function is None else decorate(function)


@overload
def cached(function: Callable[P, R], /) -> Cached[P, R]: ...
@overload
def cached(
    *, store: Location = None, ignore: Iterable[str] = (), depends: Any = (), version: Any = None
) -> Callable[[Callable[P, R]], Cached[P, R]]: ...
def cached(
    function: Any = None,
    /,
    *,
    store: Location = None,
    ignore: Iterable[str] = (),
    depends: Any = (),
    version: Any = None,
) -> Any:
    """Store a function's results, keyed by its code, all that it reaches, and its arguments.

    store: a folder or an fsspec URL. By default `FINGERPRINT_STORE`, or the user's cache folder.
    ignore: names of parameters or captured variables that cannot change the result.
    depends: more values for the key. Functions among them are called on every call.
    version: a value that stands in for the code, so that results outlive edits.
    """

    def wrap(inner: Any) -> Any:
        return _cached(Engine(Keyer(inner, ignore, depends, version), absolute(store)))

    def decorate(target: Any) -> Any:
        return _decorate(target, wrap)

    return decorate if function is None else decorate(function)


def _decorate(target: Any, wrap: Callable[[Any], Any]) -> Any:
    if isinstance(target, staticmethod):
        return staticmethod(_decorate(target.__func__, wrap))
    function = target.__func__ if isinstance(target, classmethod) else target
    if not callable(function):
        raise TypeError(
            f"expected a function, not {function!r}; give options by name, as in store="
        )
    for layer in (function, inspect.unwrap(function)):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            raise TypeError(
                f"{getattr(function, '__name__', 'this')} is a generator function, whose items "
                "cannot be stored; return a list"
            )
    wrapper = wrap(function)
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    in_class = inspect.isfunction(function) and scope and not scope.endswith(">")
    return _Method.around(wrapper, target) if in_class or target is not function else wrapper


# The wrappers are plain functions, so that pickle, cloudpickle and inspect know what to do.


def _keyed(keyer: Keyer) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with keyer.watching(args, kwargs):
            return keyer.function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with keyer.watching(args, kwargs):
            return await keyer.function(*args, **kwargs)

    return _dress(call_async if _is_async(keyer.function) else call, keyer)


def _cached(engine: Engine) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return engine.run(args, kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await engine.run_async(args, kwargs)

    is_async = _is_async(engine.keyer.function)
    wrapper = _dress(call_async if is_async else call, engine.keyer)
    wrapper.why, wrapper.clear = engine.why, engine.clear
    wrapper.refresh = engine.refresh_async if is_async else engine.refresh
    return wrapper


def _dress(wrapper: Any, keyer: Keyer) -> Any:
    functools.update_wrapper(wrapper, keyer.function)
    wrapper.key, wrapper.__stands_for__ = keyer.key, keyer.stands_for
    return wrapper


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


class _Method(staticmethod):  # type: ignore[type-arg]
    """A decorated function in a class body. It binds `.key` and the rest to the instance too.

    Its base keeps pydantic and the like from taking it for a field.
    """

    @classmethod
    def around(cls, wrapper: Any, original: Any) -> _Method:
        method = cls(original)
        vars(method).update(vars(wrapper), wrapper=wrapper, __wrapped__=original)
        return method

    def __reduce__(self) -> Any:
        wrapper, original = vars(self)["wrapper"], vars(self)["__wrapped__"]
        member = exported(wrapper.__module__, wrapper.__qualname__)
        by_name = type(member) is staticmethod and wrapper.__module__ != "__main__"
        return wrapper.__qualname__ if by_name else (_Method.around, (wrapper, original))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["wrapper"](*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        wrapper = vars(self)["wrapper"]
        if isinstance(vars(self)["__wrapped__"], classmethod):
            instance = owner
        if instance is None:
            return wrapper
        bound = _Bound(wrapper, instance)
        vars(bound).update(__name__=wrapper.__name__, __doc__=wrapper.__doc__, __self__=instance)
        for name in ("clear", *_TAKE_ARGUMENTS):
            if member := getattr(wrapper, name, None):
                vars(bound)[name] = (
                    member if name == "clear" else functools.partial(member, instance)
                )
        return bound


class _Bound(functools.partial[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.args[0], self.func.__name__)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Bound and self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))


@rule(_Method)
def _method(method: _Method, scope: Scope) -> Any:
    wrapper, original = vars(method)["wrapper"], vars(method)["__wrapped__"]
    return classmethod(wrapper) if isinstance(original, classmethod) else wrapper


@rule(_Bound)
def _bound(bound: _Bound, scope: Scope) -> Any:
    return types.MethodType(bound.func, bound.args[0])
