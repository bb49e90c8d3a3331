"""The rows of a function's earlier keys: what they cost, and how `reuse=` takes them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_64_hexdigest

from ..calls import journal, why
from ..calls.call import Call
from ..explain import snapshot
from ..explain.diff import diff
from ..store import contents, upkeep
from ..store.entry import DamagedError, Header
from ..store.layout import Address, group_of
from ..store.stores import Store, open_store
from ..tables import Recent
from . import notes
from .archive import Archive
from .jobs import Job, Window, rows_key
from .options import Options
from .plan import Search

DEAR_SECONDS = 10.0
_MOST_CAUSES = 3
_MOST_LISTED = 10
# With `stateless=True`: for each key in which a step has left its function, the one that it found.
origins: Recent[str, str] = Recent(1024)


def describe(archive: Archive, job: Job, call: Call, notice: str) -> None:
    """Let later keys find this one."""
    store, key = archive.store, archive.key
    known = store.local_header(key.varied(notes.ABOUT))
    if known is None or known.get("notice", "") != notice:
        fields = {"function": job.full_name} | ({"notice": notice} if notice else {})
        body = snapshot.dumps(snapshot.from_graph(call.graph))
        notes.write(store, key, notes.ABOUT, fields, {"form": job.form, "clue": _clue(job)}, body)
        store.local.note(key.varied(notes.ABOUT), [_clue(job)])


def _clue(job: Job) -> str:
    """Lambdas share one name, so they go by their line."""
    return xxh3_64_hexdigest(ascii([journal.name_of(job.full_name, job.site), job.form]).encode())


def offer(key: Address, noun: str, has_state: bool) -> str:
    """The end of a sentence."""
    if has_state:
        condition = f"and no {noun}'s result depends on its state, and no later code"
        return f'{condition}, add reuse="{key.key}", stateless=True'
    return f'add reuse="{key.key}"'


def bill(
    archive: Archive, job: Job, call: Call, window: Window, covered: np.ndarray, is_all: bool
) -> str | None:
    """What to say if missing units were dear under an earlier key.

    Unless the window `is_all` the units, one that is found there stands for the rest.
    """
    store = archive.store
    for address, header in _recent(store, archive.key, job):
        earlier = Archive(store, address._replace(variant=""), job.full_name, is_used=False)
        total = sum(summary["seconds"] for summary in earlier.index.live().values())
        if total <= DEAR_SECONDS:
            continue
        search = Search(earlier, window, Options(stateless=True), call.waivers)
        np.frombuffer(search.plan.segment_of, np.int32)[covered] = -1
        seconds = sum(part.seconds * count / part.count for part, count in search.parts())
        if seconds > DEAR_SECONDS or (seconds and not is_all):
            rows = int(window.sizes[search.plan.covered() & ~covered].sum())
            which = f"{rows:,} {job.noun}s" if is_all else f"{job.noun}s"
            return (
                f"{job.name} is about to compute again {which} that took "
                f"{_duration(seconds if is_all else total)} under an earlier key "
                f"({_causes(store, address, call)}). If their results would be the same, stop it, "
                f"{offer(earlier.key, job.noun, 'notice' in header)}"
            )
    return None


def _recent(store: Store, key: Address, job: Job) -> Iterator[tuple[Address, Header]]:
    for address in store.local.similar(key.group, [_clue(job)]):
        if address.key != key.key and address == address.varied(notes.ABOUT):
            header = store.local_header(address)
            if header and header["segment"].get("clue") == _clue(job):
                yield address, header


def _causes(store: Store, about: Address, call: Call) -> str:
    with contextlib.suppress(OSError, DamagedError, snapshot.SnapshotError):
        if entry := contents.read(store.local, about):
            then = snapshot.loads(entry.pickled, about.entry)
            if lines := why.lines(diff(then, snapshot.from_graph(call.graph))):
                return "; ".join(lines[:_MOST_CAUSES])
    return "its key has changed"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def take_over(job: Job) -> None:
    """Copy the rows of the key in `reuse=` to the job's own. Raises ValueError if it may not."""
    store, given = open_store(job.options.store), job.options.reuse
    assert given
    own = rows_key(job.call())
    key = Address(group_of(job.name), (job.options.stateless and origins.get(own)) or own)
    old = Archive(store, key._replace(key=given), job.full_name)
    if given == key.key:  # the edit has not been made yet, or the fault lay elsewhere
        return
    archive, heir = Archive(store, key, job.full_name), notes.read(store, old.key, notes.HEIR)
    if heir and heir["segment"]["key"] != key.key:
        raise ValueError(
            f'reuse="{given}" has passed its rows to an earlier version of {job.name}, and the '
            "function or its options have changed since. Remove it, or if the results are still "
            f'the same, write reuse="{heir["segment"]["key"]}"'
        )
    if not old.views():
        if heir or any(name.startswith(given) for name in archive.index.absorbed):
            return  # they were taken, and then pruned there
        raise ValueError(f'reuse="{given}" is no stored key of {job.name}. {_listing(store, job)}')
    about = notes.read(store, old.key, notes.ABOUT)
    if about and about["segment"]["form"] != job.form:
        raise ValueError(f'reuse="{given}" is the key of a step with other options than this one')
    for segment in old.segments():
        mark = f"{given}:{segment.header['variant']}"
        if mark not in archive.index.absorbed:
            content = segment.content()
            # A link's writes mean something only to the code that made them.
            parts = [
                dataclasses.replace(part, start="", state={}, writes=b"", vouched=True)
                if part.start
                else part
                for part in content.parts
            ]
            archive.publish(content._replace(parts=parts), [mark])
    if not heir:
        notes.write(store, old.key, notes.HEIR, {"function": job.full_name}, {"key": key.key})


def _listing(store: Store, job: Job) -> str:
    rows: dict[str, int] = {}
    for shelf in store.reachable_shelves():
        entries = sorted(shelf.entries(group_of(job.name)), key=lambda listed: -listed.used)
        found: dict[str, int] = {}
        for stored in upkeep.with_headers(shelf, [listed.address for listed in entries]):
            if count := stored.header.get("segment", {}).get("rows"):
                found[stored.address.key] = found.get(stored.address.key, 0) + count
        rows |= found
    keys = [f'"{key}" ({count:,} {job.noun}s)' for key, count in rows.items()][:_MOST_LISTED]
    return f"Its stored keys are {', '.join(keys)}" if keys else "It has none in this store"
