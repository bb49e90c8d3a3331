"""What a cached function does when it is called, asked why, refreshed or cleared."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from ..explain.result import Change, Diff
from ..explain.snapshot import from_graph
from ..hashing.errors import UnhashableError
from ..report import warn
from ..store.layout import group_of
from ..store.stores import Store, disabled, open_store
from ..store.upkeep import Stored, damage, explain, with_headers
from .attempt import Attempt
from .keys import Keyer


class Engine:
    def __init__(self, keyer: Keyer, location: str | None) -> None:
        self.keyer, self.location = keyer, location

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False) -> Any:
        compute = functools.partial(self.keyer.function, *args, **kwargs)
        return compute() if disabled() else self._attempt(args, kwargs, refresh).run(compute)

    async def run_async(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool = False
    ) -> Any:
        compute = functools.partial(self.keyer.function, *args, **kwargs)
        return await (
            compute() if disabled() else self._attempt(args, kwargs, refresh).run_async(compute)
        )

    def _attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any], refresh: bool) -> Attempt:
        call = self.keyer.call(args, kwargs)
        return Attempt(open_store(self.location), call, self.keyer.full_name, refresh)

    def refresh(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return self.run(args, kwargs, refresh=True)

    async def refresh_async(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function, and replace its stored result."""
        return await self.run_async(args, kwargs, refresh=True)

    def why(self, /, *args: Any, **kwargs: Any) -> Diff:
        """How this call differs from the nearest stored one. Falsy if it would be a hit."""
        call, store = self.keyer.call(args, kwargs), open_store(self.location)
        stored = list(self._stored(store))
        same = [entry for entry in stored if entry.listed.address.key == call.key]
        problems = [damage(entry.shelf, entry.listed) for entry in same]
        if problems and all(problems):
            change = Change(call.name, "content", f"its entry cannot be used: {problems[0]}")
            return Diff(call.name, None, call.key, (change,))
        if same:
            return Diff(call.name, call.key, call.key)
        return explain(from_graph(call.graph), self.keyer.full_name, call.part_digests(), stored)

    def clear(self) -> int:
        """Remove this function's entries, of every version. Returns how many there were."""
        code = None
        with contextlib.suppress(UnhashableError):
            code = self.keyer.bare_call().part_digests()[""]
        named = self.keyer.name != "<lambda>"
        removed = set()
        for entry in list(self._stored(open_store(self.location))):
            ours = named and entry.function == self.keyer.full_name
            same_code = (
                entry.header
                and entry.header["parts"].get("") == code
                and self.keyer.version is None
            )
            if (ours or same_code) and entry.shelf.remove(entry.listed.address):
                removed.add(entry.listed.address)
        return len(removed)

    def _stored(self, store: Store) -> Iterator[Stored]:
        for shelf in store.shelves():
            try:
                yield from with_headers(shelf, shelf.entries(group_of(self.keyer.name)))
            except OSError as error:
                warn(f"cannot list the stored calls of {self.keyer.name}: {error}")
