"""Passes over the variants of a key that cannot serve, without reading them.

A variant's name is a digest of its inputs, so "it needs this value of that input" is true for
ever. The index keeps one such fact for each variant that was refused. One look at the input then
rules out all that need another value. A variant that is not in the index is always tried.
"""

from __future__ import annotations

import collections
import contextlib
import json
from collections.abc import Collection, Iterable, Mapping

from .. import inputs
from ..inputs.measures import MEASURES, measure
from ..inputs.records import items
from ..store import derived
from ..store.entry import Header
from ..store.layout import Address
from ..store.local import LocalStore

Input = tuple[str, str]  # its kind and its name
Needs = dict[Input, dict[str, str | None]]  # the value that each variant needs

_FEW = 8  # so many variants are simply read
_LATEST = 2  # these stay out of the index, so that a miss is explained against them
_BATCH = 4


class VariantIndex:
    def __init__(self, local: LocalStore, key: Address, waivers: Iterable[str]) -> None:
        self._local, self._key, self._waivers = local, key, tuple(waivers)
        self._needs: Needs | None = None
        self._listed: set[str] = set()
        self._now: dict[Input, str | None] = {}

    def possible(self, variants: Collection[str]) -> Collection[str]:
        """Those that may serve now, and at least one."""
        self._listed.update(variants)
        if len(variants) <= _FEW:
            return variants
        if self._needs is None:
            self._needs = self._read()
        self._now = {}
        found = set(variants)
        for source, needs in self._needs.items():
            if not found.isdisjoint(needs) and self._counts(source):
                now = self._value(source)
                found -= {variant for variant, value in needs.items() if value != now}
        return found or [next(iter(variants))]

    def learn(self, refused: Mapping[Address, Header], all_listed: bool) -> None:
        """`refused` come most recently used first. With `all_listed`, the unlisted have gone."""
        if self._needs is None:
            return
        ours = [item for item in refused.items() if item[0].variants == self._key.variants]
        records = {address.variant: header.get("inputs", {}) for address, header in ours[_LATEST:]}
        if len(records) < _BATCH:
            return
        # An input that many have in common rules them all out at once.
        common = collections.Counter(
            (kind, name) for record in records.values() for _, kind, name, _ in items(record)
        )
        common.update(dict.fromkeys(self._needs, len(records)))
        added = [self._add(self._needs, *pair, common) for pair in records.items()]
        if any(added):
            self._write(self._needs, all_listed)

    def _add(
        self, needs: Needs, variant: str, record: inputs.Record, common: Mapping[Input, int]
    ) -> bool:
        for _, kind, name, value in sorted(items(record), key=lambda item: -common[item[1:3]]):
            source = kind, name
            if self._counts(source) and self._value(source) != value:
                is_new = variant not in needs.setdefault(source, {})
                needs[source][variant] = value
                return is_new
        return False

    def _counts(self, source: Input) -> bool:
        """Whether another value stands against a variant. It does not if `ignore=` names it."""
        kind, name = source
        if kind not in MEASURES:
            return False
        impossible = {"read": {kind: {name: ""}}}
        return not self._waivers or bool(inputs.changes(impossible, self._waivers, first=True))

    def _value(self, source: Input) -> str | None:
        if source not in self._now:
            self._now[source] = measure(*source)
        return self._now[source]

    def _read(self) -> Needs:
        text = derived.read(self._local, self._key) or b"[]"
        return {(kind, name): needs for kind, name, needs in json.loads(text)}

    def _write(self, index: Needs, all_listed: bool) -> None:
        rows = []
        for source, needs in index.items():
            variants = needs.keys() & self._listed if all_listed else needs
            if variants:
                rows.append([*source, {variant: needs[variant] for variant in variants}])
        with contextlib.suppress(OSError):
            derived.write(self._local, self._key, json.dumps(rows).encode())
