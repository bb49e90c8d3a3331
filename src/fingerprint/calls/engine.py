"""What a cached function does when it is called, asked why, refreshed or cleared."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

from ..explain.result import Diff
from ..hashing.errors import UnhashableError
from ..report import warn
from ..store.layout import Address, Shelf, group_of
from ..store.stores import disabled, open_store
from ..store.upkeep import Stored, with_headers
from . import inputs, why
from .attempt import Attempt, Policy
from .call import Overtaken
from .costs import Costs
from .ignoring import innermost
from .keys import Keyer
from .lookup import Fresh, Lookup
from .plain import Shortcut
from .state.keyed import UnreadableLoad

# A call that others keep overtaking stops looking, and runs.
_MOST_LOOKS = 3


def until_settled(make: Callable[[], Attempt], compute: Callable[[], Any]) -> Any:
    """Run an attempt, and a new one whenever other calls change the state behind its key."""
    for _ in range(_MOST_LOOKS):
        with contextlib.suppress(Overtaken):
            return make().run(compute)
    attempt = make()
    attempt.refresh = True
    return attempt.run(compute)


class Engine:
    MEMBERS: tuple[str, ...] = ("why", "refresh", "clear")  # that a cached function gets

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
        self._calls, self._costs = Shortcut(keyer), Costs()

    def is_off(self) -> bool:
        return disabled()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False) -> Any:
        compute = functools.partial(self.keyer.function, *args, **kwargs)
        if self.is_off():
            return compute()
        for looks in range(_MOST_LOOKS + 1):
            attempt, key_seconds = self._attempt(args, kwargs, refresh or looks == _MOST_LOOKS)
            if attempt is None:
                return compute()
            try:
                result = attempt.run(compute)
            except Overtaken:
                continue
            self._weigh(attempt, key_seconds)
            return result

    async def run_async(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False
    ) -> Any:
        compute = functools.partial(self.keyer.function, *args, **kwargs)
        if self.is_off():
            return await compute()
        for looks in range(_MOST_LOOKS + 1):
            attempt, key_seconds = self._attempt(args, kwargs, refresh or looks == _MOST_LOOKS)
            if attempt is None:
                return await compute()
            try:
                result = await attempt.run_async(compute)
            except Overtaken:
                continue
            self._weigh(attempt, key_seconds)
            return result

    def _attempt(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool
    ) -> tuple[Attempt | None, float]:
        """With the seconds that its key took. None if the function must run without a key."""
        store = open_store(self.location)
        start = time.perf_counter()
        try:
            call = self._calls.call(args, kwargs)
        except UnreadableLoad as error:
            subject = self.keyer.full_name, self._policy.subject
            store.warn_once(subject, "unstorable", error.warning(self.keyer.name))
            return None, 0.0
        key_seconds = time.perf_counter() - start
        return Attempt(store, call, self.keyer.full_name, refresh, self._policy), key_seconds

    def _weigh(self, attempt: Attempt, key_seconds: float) -> None:
        if complaint := self._costs.complaint(attempt.call, key_seconds, attempt.seconds):
            subject = self.keyer.full_name, self._policy.subject
            attempt.store.warn_once(subject, "cost", complaint)

    def refresh(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return self.run(args, kwargs, refresh=True)

    async def refresh_async(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return await self.run_async(args, kwargs, refresh=True)

    def why(self, /, *args: Any, **kwargs: Any) -> Diff:
        """Why this call would miss, against the nearest stored one. Falsy if it would be a hit."""
        store = open_store(self.location)
        call = self.keyer.call(args, kwargs)
        with inputs.unwatched():
            return why.why(Lookup(store, call, self.keyer.full_name, self._policy.fresh))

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
