"""What a cached function does when it is called, asked why, refreshed or cleared."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from .. import inputs
from ..explain.result import Diff
from ..hashing.errors import UnhashableError
from ..report import warn
from ..state.keyed import UnreadableLoad
from ..store.layout import Address, Shelf, group_of
from ..store.stores import disabled, open_store
from ..store.upkeep import Stored, with_headers
from . import why
from .attempt import Attempt, Served
from .call import Overtaken
from .costs import Costs
from .generators import Stream, driver_of
from .ignoring import innermost
from .keys import Keyer
from .lookup import Lookup
from .streams import CachedStream, GeneratorAttempt
from .trace import GENERATOR, Computed, Fresh, Policy

# A call that others keep overtaking stops looking, and runs.
_MOST_LOOKS = 3


def attempts(make: Callable[[bool], Attempt], refresh: bool) -> Iterator[Attempt]:
    """A new attempt for each time that other calls change the state behind the last one's key.

    `make` is told whether to refresh. An attempt that does is never overtaken.
    """
    for looks in range(_MOST_LOOKS + 1):
        yield make(refresh or looks == _MOST_LOOKS)


class Engine:
    # What a cached function gets. An async one gets NAME_async instead, where there is one.
    MEMBERS: tuple[str, ...] = ("why", "refresh", "clear")

    def __init__(
        self,
        keyer: Keyer,
        location: str | None,
        fresh: Fresh | None = None,
        keep: Callable[[Any], object] | None = None,
    ) -> None:
        self.keyer, self.location = keyer, location
        code = getattr(innermost(keyer.function), "__code__", None)
        site = (code.co_filename, code.co_firstlineno) if code else None
        self._policy = Policy(fresh, keep, site)
        self._keep = keep
        if driver_of(keyer.function):  # there, `keep` judges each item
            self._policy = Policy(fresh, None, site, GENERATOR)
        self._costs = Costs()

    def is_off(self) -> bool:
        return disabled()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False) -> Served:
        function = self.keyer.function
        if not self.is_off():
            for attempt in self._attempts(args, kwargs, refresh):
                try:
                    served = attempt.run(lambda: Computed(function(*args, **kwargs)))
                except Overtaken:
                    continue
                return self._weighed(attempt, served)
        return Served(function(*args, **kwargs), None, None)

    async def run_async(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False
    ) -> Served:
        function = self.keyer.function
        if not self.is_off():
            for attempt in self._attempts(args, kwargs, refresh):
                with contextlib.suppress(Overtaken):
                    served = await attempt.run_async(lambda: function(*args, **kwargs))
                    return self._weighed(attempt, served)
        return Served(await function(*args, **kwargs), None, None)

    def stream(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False
    ) -> Stream:
        if not self.is_off():
            # A hit writes nothing, so no other call can overtake it.
            for attempt in self._attempts(args, kwargs, refresh, GeneratorAttempt):
                return CachedStream(attempt, self._keep)
        return Stream()

    def _attempts(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool, kind: Any = Attempt
    ) -> Iterator[Any]:
        """They end early if the function must run without a key."""
        store = open_store(self.location)

        def make(refresh: bool) -> Any:
            start = time.perf_counter()
            call = self.keyer.call(args, kwargs)
            lookup = Lookup(store, call, self.keyer.full_name, self._policy)
            return kind(lookup, refresh, key_seconds=time.perf_counter() - start)

        try:
            yield from attempts(make, refresh)
        except UnreadableLoad as error:
            subject = self.keyer.full_name, self._policy.subject
            store.warn_once(subject, "unstorable", error.refusal.warning(self.keyer.name))

    def _weighed(self, attempt: Attempt, served: Served) -> Served:
        if complaint := self._costs.complaint(attempt.call, attempt.key_seconds, served.seconds):
            subject = self.keyer.full_name, self._policy.subject
            attempt.store.warn_once(subject, "cost", complaint)
        return served

    def refresh(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return self.run(args, kwargs, refresh=True).value

    async def refresh_async(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return (await self.run_async(args, kwargs, refresh=True)).value

    def why(self, /, *args: Any, **kwargs: Any) -> Diff:
        """Why this call would miss, against the nearest stored one. Falsy if it would be a hit."""
        store = open_store(self.location)
        call = self.keyer.call(args, kwargs)
        with inputs.unwatched():
            return why.why(Lookup(store, call, self.keyer.full_name, self._policy))

    def clear(self) -> int:
        """Remove this function's entries, of every version. Returns how many there were."""
        shelves, code = open_store(self.location).shelves(), None
        with contextlib.suppress(UnhashableError):
            code = self.keyer.bare_call().part_digests()[""]
        removed: set[Address] = set()
        for shelf in shelves:
            try:
                with inputs.unwatched():
                    removed |= self._clear(shelf, code)
            except OSError as error:
                warn(f"cannot remove the stored calls of {self.keyer.name}: {error}")
        return len(removed)

    def _clear(self, shelf: Shelf, code: str | None) -> set[Address]:
        group = group_of(self.keyer.name)
        entries = with_headers(shelf, [listed.address for listed in shelf.entries(group)])
        ours = [stored.address for stored in entries if self._owns(stored, code)]
        removed = {address for address in ours if shelf.remove(address)}
        shelf.sweep(group)
        return removed

    def _owns(self, stored: Stored, code: str | None) -> bool:
        if self.keyer.name != "<lambda>" and stored.function == self.keyer.full_name:
            return True
        theirs = stored.header.get("parts", {}).get("")
        return code is not None and theirs == code and self.keyer.version is None
