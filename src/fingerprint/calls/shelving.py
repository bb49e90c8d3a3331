"""What `call_and_shelve` returns."""

from __future__ import annotations

from typing import Any

from .. import inputs
from ..store import contents
from ..store.entry import DamagedError
from ..store.layout import Address
from ..store.stores import open_store


class Shelved:
    """A small reference to a stored result, which can be pickled.

    It holds the result itself if that is not stored, or if only its own call could load it.
    """

    def __init__(
        self, location: str | None, address: Address | None, mmap_mode: str | None, *held: Any
    ) -> None:
        self._location, self._address, self._mmap_mode = location, address, mmap_mode
        self._held = held

    def get(self) -> Any:
        """Raises KeyError if the result has been removed."""
        if self._held:
            return self._held[0]
        if self._address is None:
            raise KeyError("the result has been cleared")
        local = open_store(self._location).local
        try:
            with inputs.unwatched():
                return contents.load(local, self._address, mmap_mode=self._mmap_mode)[1]
        except (FileNotFoundError, DamagedError) as error:
            raise KeyError(f"the result is no longer in the store ({error})") from None

    def clear(self) -> None:
        self._held = ()
        if self._address:
            with inputs.unwatched():
                for shelf in open_store(self._location).shelves():
                    shelf.remove(self._address)

    def __fingerprint__(self) -> Any:
        """Its address may come to hold another result, as after `.call`."""
        return self.get()
