"""Puts the result of a call in the store, with what it read and changed, or says why not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from .. import inputs
from ..explain.snapshot import dumps, dumps_graph, from_graph
from ..inputs.events import VARIABLE
from ..report import Refusal, warn
from ..store import contents
from ..store.entry import Header
from ..store.layout import Address
from ..store.settings import switched_on
from ..store.turns import Turn
from . import sharing, why
from .lookup import Found, Lookup
from .trace import LAYOUT, Computed, Trace

_MOST_CAUSES = 20


class Saving:
    def __init__(self, lookup: Lookup, refresh: bool) -> None:
        """Made before the function runs, which may change what the key and the entries rest on."""
        self._lookup = lookup
        self._store, self._call = lookup.store, lookup.call
        self._subject = lookup.function, lookup.policy.subject
        call = self._call
        self._values = None
        if switched_on("FINGERPRINT_VALUES"):
            self._values = dumps(from_graph(call.graph), values=True)
        self._snapshot = dumps_graph(call.graph)
        self._fields = why.facts(lookup) | {"watched": True}
        self._replaced: set[Address] = set()
        if refresh:
            # An entry of another layout holds the old results too.
            self._replaced = {
                address
                for address, header, _ in lookup.headers()
                if not header.get("watched") or not Trace(header).changes(call, first=True)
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
            self._warn("keep", Refusal(f"keep= raised {error!r}").warning(name))
            return False

    def save(
        self, computed: Computed, watch: inputs.Watch, facts: Header, turn: Turn
    ) -> Found | None:
        """The new entry, with the result as a hit would give its datasets. None after a warning."""
        call, packed, result = self._call, None, computed.value
        try:
            if computed.refusal:
                raise computed.refusal
            read = watch.record()
            packed = call.pack(result, read.get("read", {}).get(VARIABLE, ()))
            state = packed.record
            if layout := self._lookup.policy.layout:
                state = state | {LAYOUT: layout}
            address = self._lookup.keys[-1 if watch.wrote_key_file else 0]
            fields = self._fields | facts | dict(computed.fields)
            if read or state or computed.is_variant or watch.wrote_key_file:
                address = address.varied(inputs.identity(read), state)
                fields |= {"inputs": read, "state": state}
            header = self._write(address, turn, packed, fields, computed.files)
            if header["files"] or "borrowed" in header:
                mmap_mode = self._lookup.policy.mmap_mode
                value = contents.load(self._store.local, address, call.resolve, mmap_mode)[1]
                result = call.result_of(value, packed.record)
        except Warning:  # turned into an error by the user
            raise
        except Refusal as refusal:
            self._warn("unstorable", refusal.warning(call.name))
        except OSError as error:
            self._warn("store", f"cannot store the result of {call.name}: {error}")
        except Exception as error:
            plain = f"cannot store the result of {call.name}: it cannot be pickled ({error})"
            culprit = packed and packed.culprit()
            self._warn("unstorable", culprit.warning(call.name) if culprit else plain)
        else:
            call.was_stored(functools.partial(self._store.withdraw, address))
            self._store.share(address, replace=True)
            for replaced in self._replaced - {address}:
                self._store.withdraw(replaced)
            return Found(address, header, result)
        return None

    def _write(
        self, address: Address, work: Turn, packed: Any, fields: Header, files: tuple[str, ...]
    ) -> Header:
        local = self._store.local
        if work.trouble:
            raise work.trouble
        if work.restore():
            warn(f"the store {local.folder} vanished while {self._call.name} ran; making it anew")
        header = contents.save(
            local,
            address,
            work,
            packed.value,
            fields,
            self._snapshot,
            files,
            packed.reference,
            approve=functools.partial(sharing.check_closures, self._call, packed.reference),
            # What a hit writes into the program's variables must stay writable.
            mapped=bool(self._lookup.policy.mmap_mode) and not packed.record.get("writes"),
        )
        work.published = True
        if self._values:
            with contextlib.suppress(OSError):
                local.keep_values(address, self._values, work.folder)
        return header
