"""`cache_key` and `cached`."""

from __future__ import annotations

import contextlib
import datetime
import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast, overload

from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..origins.libraries import exported
from ..store.stores import Location
from .engine import Engine
from .expiry import expiring
from .generators import Stream, driver_of
from .ignoring import is_defined_in_class
from .keys import Keyer
from .options import check_keep, checked_ignore, checked_store
from .protocols import Cached, Keyed
from .trace import Fresh

P = ParamSpec("P")
R = TypeVar("R")

_TAKE_ARGUMENTS = ("key", "why", "refresh", "call", "call_and_shelve", "check_call_in_cache")


@overload
def cache_key(
    function: Callable[P, R],
    /,
    *,
    ignore: Iterable[str] = (),
    depends: Any = (),
    version: Any = None,
) -> Keyed[P, R]: ...
@overload
def cache_key(
    *, ignore: Iterable[str] = (), depends: Any = (), version: Any = None
) -> Callable[[Callable[P, R]], Keyed[P, R]]: ...
def cache_key(
    function: Any = None, /, *, ignore: Iterable[str] = (), depends: Any = (), version: Any = None
) -> Any:
    """Add `.key(*args, **kwargs)` to a function, and store nothing. The options are `cached`'s."""
    ignore = checked_ignore(ignore)

    def decorate(target: Any) -> Any:
        return _decorate(target, lambda inner: _keyed(Keyer(inner, ignore, depends, version)))

    return decorate if function is None else decorate(function)


@overload
def cached(
    function: Callable[P, R],
    /,
    *,
    store: Location = None,
    ignore: Iterable[str] = (),
    depends: Any = (),
    version: Any = None,
    expires: str | datetime.timedelta | None = None,
    keep: Callable[[Any], object] | None = None,
) -> Cached[P, R]: ...
@overload
def cached(
    *,
    store: Location = None,
    ignore: Iterable[str] = (),
    depends: Any = (),
    version: Any = None,
    expires: str | datetime.timedelta | None = None,
    keep: Callable[[Any], object] | None = None,
) -> Callable[[Callable[P, R]], Cached[P, R]]: ...
def cached(
    function: Any = None,
    /,
    *,
    store: Location = None,
    ignore: Iterable[str] = (),
    depends: Any = (),
    version: Any = None,
    expires: str | datetime.timedelta | None = None,
    keep: Callable[[Any], object] | None = None,
) -> Any:
    """Store a function's results, keyed by its code, all that it reaches, and its arguments.

    store: a folder or an fsspec URL. By default `FINGERPRINT_STORE`, or the user's cache folder.
    ignore: names of parameters or captured variables that cannot change the result.
    depends: more values for the key. Functions among them are called on every call.
    version: a value that stands in for the code, so that results outlive edits.
    expires: the age, such as "7d", at which a stored result is computed again.
    keep: a function that is given each new result, and says whether to store it.

    A generator function's items are stored once it has run to its end. `keep` is given each item.
    """
    check_keep(keep)
    fresh = None if expires is None else expiring(expires)
    options = Options(checked_store(store), checked_ignore(ignore), depends, version, fresh, keep)
    decorate = functools.partial(cache, options=options)
    return decorate if function is None else decorate(function)


class Options(NamedTuple):
    location: str | None
    ignore: Iterable[str] = ()
    depends: Any = ()
    version: Any = None
    fresh: Fresh | None = None
    keep: Callable[[Any], object] | None = None
    engine: Callable[..., Engine] = Engine


def cache(target: Any, options: Options) -> Any:
    def wrap(inner: Any) -> Any:
        keyer = Keyer(inner, options.ignore, options.depends, options.version)
        return _cached(options.engine(keyer, options.location, options.fresh, options.keep))

    wrapper = _decorate(target, wrap)
    if inspect.isfunction(wrapper) and _cannot_take_its_name(target):
        return _Renamed.around(wrapper, functools.partial(cache, target, options))
    return wrapper


def _cannot_take_its_name(target: Any) -> bool:
    """Whether pickle, which finds a function by its name, may fail to find the wrapper."""
    if not inspect.isfunction(target):
        return True
    return exported(target.__module__, target.__qualname__) is target


def _decorate(target: Any, wrap: Callable[[Any], Any]) -> Any:
    if isinstance(target, staticmethod):
        return staticmethod(_decorate(target.__func__, wrap))
    function = target.__func__ if isinstance(target, classmethod) else target
    if not callable(function):
        raise TypeError(
            f"expected a function, not {function!r}; give options by name, as in store="
        )
    wrapper = wrap(function)
    in_class = inspect.isfunction(function) and is_defined_in_class(function)
    return _Method.around(wrapper, target) if in_class or target is not function else wrapper


# The wrappers are plain functions, so that pickle, cloudpickle and inspect know what to do.


def _keyed(keyer: Keyer) -> Any:
    if driver := driver_of(keyer.function):
        return _dress(driver(keyer.function, functools.partial(_KeyedStream, keyer)), keyer)

    def call(*args: Any, **kwargs: Any) -> Any:
        with keyer.watching(args, kwargs) as run, run:
            return keyer.function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with keyer.watching(args, kwargs) as run, run:
            return await keyer.function(*args, **kwargs)

    return _dress(call_async if _is_async(keyer.function) else call, keyer)


class _KeyedStream(Stream):
    def __init__(self, keyer: Keyer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._open = contextlib.ExitStack()
        self._run = self._open.enter_context(keyer.watching(args, kwargs))

    def running(self) -> Any:
        return self._run

    def close(self) -> None:
        self._open.close()


def _cached(engine: Engine) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return engine.run(args, kwargs).value

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return (await engine.run_async(args, kwargs)).value

    function = engine.keyer.function
    is_async, driver = _is_async(function), driver_of(function)
    inner = driver(function, engine.stream) if driver else call_async if is_async else call
    wrapper = _dress(inner, engine.keyer)
    for name in engine.MEMBERS:
        member = getattr(engine, name)
        setattr(wrapper, name, getattr(engine, f"{name}_async", member) if is_async else member)
    if driver:
        wrapper.refresh = driver(function, functools.partial(engine.stream, refresh=True))
    return wrapper


def _dress(wrapper: Any, keyer: Keyer) -> Any:
    functools.update_wrapper(wrapper, keyer.function)
    wrapper.key, wrapper.__stands_for__ = keyer.key, keyer.stands_for
    return wrapper


def _is_async(function: Any) -> bool:
    call_method = type(function).__call__
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(call_method)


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
        if clear := getattr(wrapper, "clear", None):
            vars(bound)["clear"] = clear
        for name in _TAKE_ARGUMENTS:
            if member := getattr(wrapper, name, None):
                vars(bound)[name] = functools.partial(member, instance)
        return bound


class _Bound(functools.partial[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.args[0], self.func.__name__)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Bound and self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))


class _Renamed(functools.partial[Any]):
    """A cached function that is bound to another name, as in `fast = cached(slow)`."""

    @classmethod
    def around(cls, wrapper: Any, remake: Callable[[], Any] | None = None) -> _Renamed:
        renamed = functools.update_wrapper(cls(wrapper), wrapper)
        remake = remake or functools.partial(cls.around, wrapper)
        vars(renamed).update(__wrapped__=wrapper.__wrapped__, _remake=remake)
        return cast(_Renamed, renamed)

    def __reduce__(self) -> Any:
        module, name = self.__module__, vars(self)["__qualname__"]
        if exported(module, name) is not self:
            return vars(self)["_remake"], ()
        if module != "__main__":
            return name
        # It took the name after all. pickle must find the wrapper, and cloudpickle must copy it.
        self.func.__qualname__ = f"{name}.func"
        return _Renamed.around, (self.func,)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return repr(self.func)


@rule(_Renamed)
def _renamed(renamed: _Renamed, scope: Scope) -> Any:
    return renamed.func


@rule(_Method)
def _method(method: _Method, scope: Scope) -> Any:
    wrapper, original = vars(method)["wrapper"], vars(method)["__wrapped__"]
    return classmethod(wrapper) if isinstance(original, classmethod) else wrapper


@rule(_Bound)
def _bound(bound: _Bound, scope: Scope) -> Any:
    return types.MethodType(bound.func, bound.args[0])
