"""Puts the result of a call in the store, with what it read and changed, or says why not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

from ..explain.snapshot import dumps, from_graph
from ..report import Unstorable, warn
from ..store import contents
from ..store.entry import Header
from ..store.layout import Address
from ..store.settings import switched_on
from ..store.turns import Turn
from . import inputs, why
from .lookup import Found, Lookup
from .plain import PlainCall

_MOST_CAUSES = 20


class Saving:
    def __init__(self, lookup: Lookup, turn: Turn, subject: Hashable, refresh: bool) -> None:
        """Made before the function runs, which may change what the key and the entries rest on."""
        self._lookup, self._turn = lookup, turn
        self._store, self._call = lookup.store, lookup.call
        self._subject = lookup.function, subject
        self.used_old = False
        call = self._call
        self._values = None
        if switched_on("FINGERPRINT_VALUES"):
            self._values = dumps(from_graph(call.graph), values=True)
        if isinstance(call, PlainCall):
            self._snapshot = call.snapshot()
        else:
            self._snapshot = dumps(from_graph(call.graph))
        self._fields = why.facts(lookup) | {"watched": True}
        self._replaced: set[Address] = set()
        if refresh:
            self._replaced = {
                address
                for address, header, _ in lookup.headers()
                if not header.get("watched") or not lookup.objections(header, first=True)
            }
        elif lookup.refused:
            causes = lookup.nearest_objections()[:_MOST_CAUSES]
            self._fields["because"] = [[cause.path, cause.kind, cause.message] for cause in causes]

    def _warn(self, topic: str, message: str) -> None:
        self._store.warn_once(self._subject, topic, message)

    def is_wanted(self, result: Any, keep: Callable[[Any], object] | None) -> bool:
        try:
            return keep is None or bool(keep(result))
        except Exception as error:  # the result may have been costly, and is right
            name = self._call.name
            self._warn("keep", f"not storing the result of {name}: keep= raised {error!r}")
            return False

    def save(self, result: Any, watch: Any, seconds: float, borrows: bool) -> Found | None:
        """The new entry, with the result as a hit would give its datasets. None after a warning."""
        call, packed = self._call, None
        try:
            packed = call.pack(result)
            read = watch.record()
            address = self._lookup.keys[-1 if watch.wrote_key_file else 0]
            fields = self._fields | {"seconds": seconds}
            if read or packed.record or borrows or watch.wrote_key_file:
                address = address.varied(inputs.identity(read), packed.record)
                fields |= {"inputs": read, "state": packed.record}
            if self.used_old:
                fields["used old"] = True
            header = self._write(address, packed, fields)
            if header["files"] or "borrowed" in header:
                value = contents.load(self._store.local, address, call.resolve)[1]
                result = call.result_of(value, packed.record)
        except Warning:  # turned into an error by the user
            raise
        except Unstorable as error:
            self._warn("unstorable", str(error))
        except OSError as error:
            self._warn("store", f"cannot store the result of {call.name}: {error}")
        except Exception as error:
            plain = f"cannot store the result of {call.name}: it cannot be pickled ({error})"
            self._warn("unstorable", (packed and packed.culprit()) or plain)
        else:
            call.was_stored(functools.partial(self._store.withdraw, address))
            self._store.share(address, replace=True)
            for replaced in self._replaced - {address}:
                self._store.withdraw(replaced)
            return Found(address, header, result)
        return None

    def _write(self, address: Address, packed: Any, fields: Header) -> Header:
        local, work = self._store.local, self._turn
        if work.trouble:
            raise work.trouble
        if work.restore():
            warn(f"the store {local.folder} vanished while {self._call.name} ran; making it anew")
        header = contents.save(
            local, address, work, packed.value, fields, self._snapshot, (), packed.reference
        )
        work.published = True
        if self._values:
            with contextlib.suppress(OSError):
                local.keep_values(address, self._values, work.folder)
        return header
