"""`Memory`, with the interface of joblib's."""

from __future__ import annotations

import datetime
import functools
import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..hashing.node import Node
from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..report import warn
from ..rules.instances import described
from ..store import quantities, upkeep
from ..store.entry import Header
from ..store.layout import Address, Listed, Shelf, group_of
from ..store.stores import Location, open_store
from .attempt import Served
from .decorators import Options, cache
from .engine import Engine
from .options import checked_ignore, checked_store
from .shelving import Shelved

Validator = Callable[[dict[str, float]], bool]

# What is written to a mapped array must not reach the store, or it would change later hits.
_MMAP_MODES = {"r": "r", "c": "c", "r+": "c", "w+": "c"}
_STARS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


class Memory:
    """Caches functions in `location`, a folder or a URL. With None, they just run."""

    mmap_mode: str | None = None  # also for one that an earlier release pickled

    def __init__(
        self,
        location: Location = None,
        backend: str = "local",
        mmap_mode: str | None = None,
        compress: bool | int = False,
        verbose: int = 0,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        self.location = location
        self._absolute = checked_store(location, "location")
        if location is None:
            return
        if backend != "local" or backend_options:
            option = "backend_options" if backend == "local" else "backend"
            raise ValueError(f"Memory does not support {option}=; give a URL as the location")
        _decline(compress=compress, verbose=verbose)
        _checked_mmap_mode(mmap_mode)
        self.mmap_mode = mmap_mode

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that it passes `isinstance(memory, joblib.Memory)`, which some libraries demand."""
        return getattr(sys.modules.get("joblib"), "Memory", type(self))

    def __reduce__(self) -> Any:
        return object.__new__, (type(self),), vars(self)  # the default would ask `__class__`

    def __repr__(self) -> str:
        shown = self.location
        if shown is not None and "://" in os.fspath(shown):
            shown = getattr(self._shelf(), "shown", None)  # without a password
        return f"Memory(location={shown!r})"

    def cache(
        self,
        func: Any = None,
        ignore: Iterable[str] | None = None,
        verbose: int | None = None,
        mmap_mode: str | bool | None = False,
        cache_validation_callback: Validator | None = None,
    ) -> Any:
        """As `cached`. The callback gets an entry's `time` and `duration`, and may refuse it."""
        validate = cache_validation_callback
        if validate is not None and not callable(validate):
            raise ValueError(f"cache_validation_callback= takes a function, not {validate!r}")
        if func is None:
            return functools.partial(
                self.cache,
                ignore=ignore,
                verbose=verbose,
                mmap_mode=mmap_mode,
                cache_validation_callback=validate,
            )
        if self._absolute is None:
            engine = functools.partial(_Engine, ignore=[], mmap_mode=None)
            is_function = callable(func) or isinstance(func, classmethod)
            return cache(func, Options(None, engine=engine)) if is_function else func
        _decline(verbose=verbose)
        names = checked_ignore(() if ignore is None else ignore)
        mode = _checked_mmap_mode(self.mmap_mode if mmap_mode is False else mmap_mode)
        engine = functools.partial(_Engine, ignore=list(names), mmap_mode=mode)
        fresh = validate and functools.partial(_is_valid, validate)
        return cache(
            func, Options(self._absolute, _unstarred(names, func), fresh=fresh, engine=engine)
        )

    def eval(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function through the cache."""
        return self.cache(func)(*args, **kwargs)

    def clear(self, warn: bool = True) -> None:
        """Remove every entry. Other files in the folder stay."""
        self._remove(lambda entries: entries)

    def reduce_size(
        self,
        bytes_limit: int | str | None = None,
        items_limit: int | None = None,
        age_limit: datetime.timedelta | None = None,
    ) -> None:
        """Remove the least recently used entries until all the limits hold."""
        most = _bytes(bytes_limit) if isinstance(bytes_limit, str) else bytes_limit
        age = None if age_limit is None else age_limit.total_seconds()
        for name, limit in (
            ("bytes_limit", most),
            ("items_limit", items_limit),
            ("age_limit", age),
        ):
            if limit is not None and limit < 0:
                raise ValueError(f"{name}= cannot be negative")
        self._remove(lambda entries: upkeep.surplus(entries, most, age, items_limit))

    def _shelf(self) -> Shelf:
        return open_store(self._absolute).shelves()[-1]

    def _remove(self, choose: Callable[[list[Listed]], list[Listed]]) -> None:
        if self._absolute is None:
            return
        store, shelf = open_store(self._absolute), self._shelf()
        entries = list(shelf.entries())
        for listed in upkeep.with_borrowers(shelf, entries, choose(entries)):
            for holder in store.shelves():  # a local copy of a shared entry would still hit
                holder.remove(listed.address)
        shelf.sweep()


@rule(Memory)
def _memory(memory: Memory, scope: Scope) -> Node:
    """How arrays are loaded changes no result."""
    return described(memory, {k: v for k, v in vars(memory).items() if k != "mmap_mode"})


def expires_after(
    days: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    milliseconds: float = 0,
    minutes: float = 0,
    hours: float = 0,
    weeks: float = 0,
) -> Validator:
    """A `cache_validation_callback` that refuses results of this age or more."""
    age = datetime.timedelta(days, seconds, microseconds, milliseconds, minutes, hours, weeks)
    return functools.partial(_is_younger, age.total_seconds())


def _is_younger(seconds: float, metadata: dict[str, float]) -> bool:
    return time.time() - metadata["time"] < seconds


def _checked_mmap_mode(mode: Any) -> str | None:
    if mode and mode not in list(_MMAP_MODES):
        raise ValueError(f'mmap_mode= takes "r", "c", "r+", "w+" or None, not {mode!r}')
    return _MMAP_MODES[mode] if mode else None


def _unstarred(names: tuple[str, ...], func: Any) -> list[str]:
    """In joblib "*" and "**" are a function's starred parameters. They must not match files."""
    if not set(names).intersection(_STARS.values()):
        return list(names)
    parameters = inspect.signature(getattr(func, "__func__", func)).parameters.values()
    starred = {_STARS[found.kind]: found.name for found in parameters if found.kind in _STARS}
    for name in names:
        if name in _STARS.values() and name not in starred:
            raise ValueError(f"ignore= names {name!r}, but the function has no such parameter")
    return [starred.get(name, name) for name in names]


_INSTEAD = {
    "compress": "results are stored uncompressed",
    "verbose": "hits and misses go to the 'fingerprint' logger at level INFO",
}


def _decline(**options: Any) -> None:
    for name, value in options.items():
        if value:
            warn(f"Memory does not support {name}={value!r}: {_INSTEAD[name]}")


def _bytes(text: str) -> int:
    """In joblib, K, M and G are powers of 1,024."""
    return quantities.size(re.sub(r"(?<=[KMG])$", "iB", text))


def _is_valid(validate: Validator, header: Header) -> bool:
    return validate({"time": header["created"], "duration": header.get("seconds", 0.0)})


class _Engine(Engine):
    """Adds the members of joblib's cached functions. Without a location it is switched off."""

    MEMBERS = (*Engine.MEMBERS, "call", "call_and_shelve", "check_call_in_cache", "func", "ignore")

    def __init__(self, *options: Any, ignore: list[str], mmap_mode: str | None) -> None:
        super().__init__(*options)
        self.func, self.ignore = self.keyer.function, ignore
        self._policy = self._policy._replace(mmap_mode=mmap_mode)

    def is_off(self) -> bool:
        return self.location is None or super().is_off()

    def call(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, float]]:
        start = time.time()
        result = self.refresh(*args, **kwargs)
        return result, {"time": start, "duration": time.time() - start}

    async def call_async(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, float]]:
        start = time.time()
        result = await self.refresh_async(*args, **kwargs)
        return result, {"time": start, "duration": time.time() - start}

    def call_and_shelve(self, /, *args: Any, **kwargs: Any) -> Shelved:
        return self._shelved(self.run(args, kwargs))

    async def call_and_shelve_async(self, /, *args: Any, **kwargs: Any) -> Shelved:
        return self._shelved(await self.run_async(args, kwargs))

    def _shelved(self, served: Served) -> Shelved:
        header, mmap_mode = served.header, self._policy.mmap_mode
        if header is None:
            return Shelved(None, None, None, served.value)
        address = Address(group_of(self.keyer.name), header["key"], header.get("variant", ""))
        needs_its_call = header.get("state") or header["function"] != self.keyer.full_name
        return Shelved(
            self.location, address, mmap_mode, *([served.value] if needs_its_call else ())
        )

    def check_call_in_cache(self, /, *args: Any, **kwargs: Any) -> bool:
        return not self.is_off() and not self.why(*args, **kwargs)

    def clear(self, warn: bool = True) -> int:
        return 0 if self.location is None else super().clear()
