"""Plain Python objects as units: each counts by its key."""

from __future__ import annotations

import contextlib
import functools
import operator
import pickle
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from .. import inputs
from ..calls.call import Call
from ..hashing.errors import UnhashableError
from ..hashing.graph import build
from ..hashing.scalars import SCALARS, encode
from ..pickling import values
from ..report import Refusal
from ..rules.files import CONTENT
from ..state.replay import Shared
from ..tables import once
from . import loops, tasks
from .item_outputs import EDITED, Edit, edit_between, is_rebound, output_of, restored, shallow_copy
from .jobs import Job, Lent
from .options import Options
from .parts import DIGEST
from .recorder import Recorder
from .references import KeyObjects, follow, ways_into

VIEW = "item"
_SIZE = DIGEST.itemsize


class _TiedName(bytes):
    """See `_tied`. The key is then the unit's view."""


class ObjectJob(Job):
    """One whose function is given Python objects, and not the rows of a stored table."""

    @once
    def _revealed(self) -> frozenset[str]:
        """The hidden parts of an item that the function may read."""
        with inputs.unwatched():
            return self.call().graph.mentions | {CONTENT}

    def digest(self, item: Any) -> bytes:
        """Raises UnhashableError."""
        if type(item) in SCALARS:
            return xxh3_128_digest(encode(item))[:_SIZE]
        with inputs.unwatched():
            graph = build(item, ordered=True, name="item", revealed=self._revealed)
            return graph.root.digest[:_SIZE]


class ItemJob(ObjectJob):
    noun, shares_objects = "item", True
    window: ItemWindow  # the latest
    of_key: KeyObjects
    # With a pool of threads: the results of the units that it has computed, on the very items.
    ready: dict[int, Any] | None = None

    def __init__(
        self, function: Any, options: Options, batch_size: int | None, concurrency: int
    ) -> None:
        super().__init__(function, options)
        self.batch_size, self.concurrency = batch_size, concurrency
        self.is_async = loops.is_async(function)
        self.form = {"step": "items", "batched": bool(batch_size), "rowwise": options.rowwise}
        self.linked: dict[int, Any] = {}  # by unit, the result and edits that a link has brought
        self.has_edited = False  # some item, which may be part of a later one

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("of_key", "window")}

    def begin(self, call: Call) -> None:
        self.of_key = KeyObjects(call)

    @property
    def unit_size(self) -> int:
        """In items."""
        return 1 if self.options.rowwise else self.batch_size or 1

    def lend(self, work: ItemWork, result: Any, lent: Lent) -> None:
        if work.before:
            lent.works.append(work)
        if self.options.rowwise:
            lent.results.update(zip(work.units, result, strict=True))
        else:
            lent.results[work.units[0]] = result

    def shared(self, lent: Lent) -> Shared:
        """A unit that has edited its items gives its result and edits, under the place inverted."""
        items: dict[int, list[Any]] = {}
        edited = set()
        first, size = min(lent.results, default=0), self.unit_size
        results = {n - first: each for n, each in lent.results.items() if type(each) not in SCALARS}
        for work in lent.works:
            work.check_items()
            start = (work.units[0] - first) * size
            for ident, (place, *way) in work.references().items():
                items.setdefault(ident, [start + place, *way])
                if work.edits[place]:
                    edited.add(ident)
            for n, unit in enumerate(work.units):
                if any(edits := work.edits[n * size : (n + 1) * size]):
                    results.pop(unit - first, None)
                    results[~(unit - first)] = lent.results[unit], edits
        return Shared(items, results, edited)

    def item_at(self, unit: int, reference: list[Any]) -> Any:
        start = (unit - self.window.units.start) * self.unit_size
        return follow(self.window.items, (start + reference[0], *reference[1:]))

    def take_results(self, unit: int, results: dict[int, Any]) -> None:
        for place, value in results.items():
            self.linked[unit + max(place, ~place)] = value if place < 0 else (value, None)

    def run_task(self, payload: Any, recorder: Recorder) -> None:
        calls = pickle.loads(payload) if type(payload) is bytes else payload
        works = [ItemWork(self, *call) for call in calls]
        with loops.Loop(self.concurrency) as loop:
            loop.run(works, recorder.run_async if self.is_async else recorder.run, self.is_async)


class ItemWindow:
    """Some consecutive items. `start` is the place of the first in the whole input."""

    def __init__(self, job: ItemJob, items: list[Any], start: int) -> None:
        self._job, self._start = job, start
        self.error: UnhashableError | None = None  # for the item before which it has to end
        self._keys: list[bytes] = []
        try:
            self._keys.extend(map(job.digest, items))
        except UnhashableError as error:
            error.add_note(f"fingerprint: item {start + len(self._keys)} of {job.name} has no key")
            error.fix = "Turn the items into values that have a key, such as strings or dicts."
            self.error = error
            items = items[: len(self._keys) - len(self._keys) % (job.batch_size or 1)]
        self.items, size = items, job.unit_size
        self.units = range(start // size, start // size + -(-len(items) // size))
        self.sizes = _sizes(len(items), size)
        self.sends_copies = True

    def unnumbered(self) -> list[bytes]:
        """Each unit's digest, before copies are told apart."""
        keys, size = self._keys[: len(self.items)], self._job.unit_size
        if self._job.options.rowwise or not self._job.batch_size:
            return keys
        batches = (b"".join(keys[at : at + size]) for at in range(0, len(keys), size))
        return [xxh3_128_digest(batch)[:_SIZE] for batch in batches]

    def number(self, digests: bytes) -> None:
        self._digests = digests

    def digests(self, view: str) -> Any:
        found = np.frombuffer(self._digests, DIGEST)
        if view == self._job.of_key.key:
            salt = np.frombuffer(bytes.fromhex(view), np.uint8, _SIZE)
            return (found.view(np.uint8).reshape(-1, _SIZE) ^ salt).reshape(-1).view(DIGEST)
        return found if view == VIEW else None

    def identify(self, units: Sequence[int], names: Sequence[Any]) -> tuple[bytes, set[str], int]:
        views = {
            self._job.of_key.key if cls is _TiedName else VIEW for cls in set(map(type, names))
        }
        return b"".join(name[:_SIZE] for name in names), views, sum(map(_rows_in, names))

    def result(self, unit: int, output: bytes) -> Any:
        if not output.startswith(EDITED):
            return pickle.loads(output)
        # The items themselves must stay as they are, in case the unit is refused.
        _, items, *_ = self._call([unit])
        twins = list(map(shallow_copy, items))
        return restored(output, twins, self._job.of_key)

    def works(self) -> Iterable[ItemWork]:
        step = self._job.batch_size if self._job.options.rowwise else 1
        for at in range(0, len(self.units), step or 1):
            yield ItemWork(self._job, *self._call(self.units[at : at + (step or 1)]))

    def _call(self, units: Sequence[int]) -> tuple[Any, ...]:
        """The arguments of an `ItemWork`."""
        size, first = self._job.unit_size, self.units.start
        if len(units) == size == 1:  # most calls
            n = units[0] - first
            return (
                units,
                [self.items[n]],
                [self._keys[n]],
                [self._digests[n * _SIZE : (n + 1) * _SIZE]],
            )
        items, keys, names = [], [], []
        for unit in units:
            n = unit - first
            items += self.items[n * size : (n + 1) * size]
            keys += self._keys[n * size : (n + 1) * size]
            count = int(self.sizes[n]).to_bytes(4, "little") if size > 1 else b""
            names.append(self._digests[n * _SIZE : (n + 1) * _SIZE] + count)
        return units, items, keys[: len(items)], names

    def task(self, missing: Any, size: int) -> tuple[Any, int]:
        step = (self._job.batch_size or 1) if self._job.options.rowwise else 1
        chosen = missing[: -(-size // step) * step].tolist()
        calls = [self._call(chosen[at : at + step]) for at in range(0, len(chosen), step)]
        return tasks.pickled(calls) if self.sends_copies else calls, len(chosen)


@functools.lru_cache(maxsize=1)
def _sizes(items: int, size: int) -> Any:
    return np.minimum(size, items - np.arange(0, items, size))


def _rows_in(name: bytes) -> int:
    return int.from_bytes(name[_SIZE:], "little") or 1


class ItemWork:
    __slots__ = ("_after", "_items", "_job", "_keys", "before", "edits", "names", "units")
    neighbours = 0

    def __init__(
        self, job: ItemJob, units: Sequence[int], items: list[Any], keys: list[bytes], names: Any
    ) -> None:
        self._job, self.units, self._items, self._keys, self.names = job, units, items, keys, names

    @property
    def rows(self) -> int:
        return len(self._items)

    def is_current(self) -> bool:
        """Whether its items are as they were keyed, although earlier ones have been edited."""
        if self._job.ready and self.units[0] in self._job.ready:
            return True
        with contextlib.suppress(UnhashableError):
            return list(map(self._job.digest, self._items)) == self._keys
        return False

    def call(self) -> Any:
        job, items = self._job, self._items
        self.before = (
            None if SCALARS.issuperset(map(type, items)) else list(map(shallow_copy, items))
        )
        if not job.batch_size:
            return job.function(items[0])
        result = job.function(list(items))
        return self._checked_later(result) if job.is_async else self.checked(result)

    async def _checked_later(self, result: Any) -> Any:
        return self.checked(await result)

    def checked(self, result: Any) -> list[Any]:
        name = self._job.name
        if isinstance(result, (str, bytes, dict)) or not isinstance(result, Iterable):
            kind = type(result).__name__
            raise TypeError(f"with batch_size=, {name} must return a list, not a {kind}")
        results = list(result)
        if len(results) != len(self._items):
            raise ValueError(f"{name} returned {len(results)} results for {len(self._items)} items")
        return results

    def references(self) -> dict[int, list[Any]]:
        """Stored units serve together only in a row, and each reference counts from the first."""
        if not self.before or self.units[-1] - self.units[0] >= len(self.units):
            return {}
        return {ident: list(way) for ident, way in ways_into(self._items, self.before).items()}

    def check_items(self) -> None:
        """Raises `Refusal` if a later call has edited them."""
        with contextlib.suppress(UnhashableError):
            if list(map(self._job.digest, self._items)) == self._after:
                return
        raise Refusal("it edits an earlier item")

    def settle(self, result: Any) -> Any:
        return result

    def read(self) -> Iterable[Any]:
        return self._items

    def encode(self, result: Any) -> list[bytes]:
        job, results = self._job, list(self.results(result))
        if job.ready is not None:
            job.ready.update(zip(self.units, results, strict=True))
        if self.before is None and not job.of_key.by_id:  # most calls
            return list(map(values.dumps, results))
        size, items, before = job.unit_size, self._items, self.before or self._items
        edits = self.edits = self._edits(before) if self.before else []
        outputs, self.names = [], list(self.names)
        for n, each in enumerate(results):
            own = slice(n * size, (n + 1) * size)
            output, is_tied = output_of(each, items[own], before[own], edits[own], job.of_key)
            if is_tied:
                self.names[n] = _TiedName(_tied(self.names[n], job.of_key.key))
            outputs.append(output)
        return outputs

    def _edits(self, before: list[Any]) -> list[Edit | None]:
        found: list[Edit | None] = []
        self._after = list(map(self._job.digest, self._items))
        for item, old, key, after in zip(self._items, before, self._keys, self._after, strict=True):
            if after == key and not is_rebound(old, item):
                found.append(None)
                continue
            self._job.has_edited = True
            if old is item or self._job.digest(old) != key:
                raise Refusal("it changes something inside an item", "have it return a new value")
            found.append(edit_between(old, item))
        return found

    def decode(self, outputs: list[bytes]) -> Any:
        job, results = self._job, []
        for n, output in enumerate(outputs):
            linked = job.linked.pop(self.units[n], None) if job.linked else None
            if job.ready and self.units[n] in job.ready:
                results.append(job.ready.pop(self.units[n]))
            elif output.startswith(EDITED):
                job.has_edited, size = True, job.unit_size
                own = self._items[n * size : (n + 1) * size]
                results.append(restored(output, own, job.of_key, linked and linked[1]))
            else:
                results.append(pickle.loads(output))
            if linked:
                results[-1] = linked[0]
        return results if job.options.rowwise else results[0]

    def results(self, result: Any) -> Iterable[Any]:
        return result if self._job.options.rowwise else [result]

    def some(self, places: list[int]) -> ItemWork:
        parts = (self.units, self._items, self._keys, self.names)
        return ItemWork(self._job, *([part[n] for n in places] for part in parts))  # type: ignore[arg-type]

    def where(self) -> str:
        first = self.units[0] * self._job.unit_size
        last = self.units[-1] if self._job.options.rowwise else first + len(self._items) - 1
        return f"item {first}" if first == last else f"items {first} to {last}"


def _tied(name: bytes, key: str) -> bytes:
    """The name of a unit whose output means something only under this key."""
    salt = bytes.fromhex(key)
    return bytes(map(operator.xor, name[:_SIZE], salt)) + name[_SIZE:]
