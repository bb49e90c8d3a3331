"""`Memory`, with the interface of joblib's."""

from __future__ import annotations

import datetime
import functools
import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from ..report import warn
from ..store import quantities, upkeep
from ..store.entry import Header
from ..store.layout import Listed, Shelf
from ..store.stores import Location, absolute, open_store
from .decorators import Options, cache
from .engine import Engine

Validator = Callable[[dict[str, float]], bool]


class Memory:
    """Caches functions in `location`, a folder or a URL. With None, they just run."""

    def __init__(
        self,
        location: Location = None,
        backend: str = "local",
        mmap_mode: str | None = None,
        compress: bool | int = False,
        verbose: int = 0,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        if backend != "local" or backend_options:
            option = "backend_options" if backend == "local" else "backend"
            raise ValueError(f"Memory does not support {option}=; give a URL as the location")
        _decline(mmap_mode=mmap_mode, compress=compress, verbose=verbose)
        self.location = location
        self._absolute = absolute(location)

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
        _decline(mmap_mode=mmap_mode, verbose=verbose)
        validate = cache_validation_callback
        if validate is not None and not callable(validate):
            raise ValueError(f"cache_validation_callback= takes a function, not {validate!r}")
        if func is None:
            return functools.partial(self.cache, ignore=ignore, cache_validation_callback=validate)
        fresh = validate and functools.partial(_is_valid, validate)
        return cache(func, Options(self._absolute, ignore or (), fresh=fresh, engine=_Engine))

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


_INSTEAD = {
    "mmap_mode": "arrays are read into memory",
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

    MEMBERS = (*Engine.MEMBERS, "call", "call_and_shelve", "check_call_in_cache")

    def is_off(self) -> bool:
        return self.location is None or super().is_off()

    def call(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, float]]:
        start = time.time()
        result = self.refresh(*args, **kwargs)
        return result, {"time": start, "duration": time.time() - start}

    def call_and_shelve(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Memory does not support call_and_shelve; call the function")

    def check_call_in_cache(self, /, *args: Any, **kwargs: Any) -> bool:
        return not self.is_off() and not self.why(*args, **kwargs)

    def clear(self, warn: bool = True) -> int:
        return 0 if self.location is None else super().clear()
