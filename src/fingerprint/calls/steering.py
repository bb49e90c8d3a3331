"""Notices a change to an item that a generator has yielded and still uses.

Its consumer may steer it that way, as `os.walk` is pruned. Or it completes the item afterwards.
"""

from __future__ import annotations

import collections
import gc
import time
from collections.abc import Callable, Iterable, Iterator
from types import (
    AsyncGeneratorType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    ModuleType,
)
from typing import Any, NamedTuple

from ..bytecode.liveness import dead_locals
from ..hashing.scalars import SCALARS
from ..report import Refusal
from ..state.digests import checksum
from ..state.first_use import parts_of

_CODE = (type, FunctionType, ModuleType, CodeType, FrameType)
_LOOPED: tuple[Iterable[Any], ...] = ([], (), {}.values(), {}.items())
_ITERATORS = tuple(type(iter(container)) for container in _LOOPED)
_FREE_SECONDS = 0.02
_SHARE_OF_TIME = 0.1


class _Watched(NamedTuple):
    parts: list[Any]
    digest: bytes

    def has_changed(self) -> bool:
        return checksum(self.parts) != self.digest


class Steering:
    """Watches the parts of its items that the generator can still use. Methods raise `Refusal`.

    A search for them takes as long as the generator's state is large, so it is made as often as
    time allows. In between, whole items are watched if any search has found something.
    """

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._start, self._spent = time.perf_counter(), -_FREE_SECONDS
        self._has_kept = False
        self._kept = _watch([])  # what the last search found, of earlier items
        self._recent: list[_Watched] = []  # for each item since
        self._latest: _Watched | None = None

    def lend(self, item: Any) -> None:
        """Before the consumer gets it."""
        if self._spent <= (time.perf_counter() - self._start) * _SHARE_OF_TIME:
            parts = self._search(item)
            self._has_kept |= bool(parts)
        else:
            parts = [item] if self._has_kept else []
        if parts:
            self._latest = _watch(parts)
            self._recent.append(self._latest)

    def _search(self, item: Any) -> list[Any]:
        """The item's parts that are in reach. Those of earlier items that are not are let go."""
        # This is not timed, or each pause would make the next one longer, and hold more items.
        _check(self._recent)
        earlier = _parts_that_can_change([part for each in self._recent for part in each.parts])
        start = time.perf_counter()
        _check([self._kept])
        earlier += self._kept.parts
        own = _parts_that_can_change([item])
        in_reach = set(map(id, _below([self._generator], _in_reach_of))) if own or earlier else ()
        kept = {id(part): part for part in earlier if id(part) in in_reach}
        self._kept, self._recent = _watch(list(kept.values())), []
        self._spent += time.perf_counter() - start
        return [part for part in own if id(part) in in_reach]

    def check_latest(self) -> None:
        """When the consumer asks for the next item."""
        latest, self._latest = self._latest, None
        if latest and latest.has_changed():
            fix = "Unless that is meant to steer it, change a copy"
            raise Refusal("its consumer changes an item that it still uses", fix)

    def check_all(self) -> None:
        """When the generator has ended."""
        _check([self._kept, *self._recent])


def _watch(parts: list[Any]) -> _Watched:
    return _Watched(parts, checksum(parts))


def _check(watched: list[_Watched]) -> None:
    """Each item was stored as it was when it was yielded."""
    if any(each.has_changed() for each in watched):
        fix = "Yield it once it is complete, or yield a copy"
        raise Refusal("an item that it still uses changes after it was yielded", fix)


def _parts_that_can_change(items: list[Any]) -> list[Any]:
    return list(filter(_can_change, _below(items, parts_of)))


def _can_change(obj: Any) -> bool:
    cls: Any = type(obj)
    return cls.__hash__ is None or cls.__eq__ is object.__eq__


def _below(roots: list[Any], parts: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    seen, todo = {}, list(roots)
    while todo:
        obj = todo.pop()
        cls = type(obj)
        if cls not in SCALARS and id(obj) not in seen and not issubclass(cls, _CODE):
            seen[id(obj)] = obj  # so that its id is not used again
            yield obj
            todo += parts(obj)


def _in_reach_of(obj: Any) -> Iterable[Any]:
    """A loop has let go of the items that it has passed, though its list or variable has not."""
    cls = type(obj)
    if cls in _ITERATORS:
        try:
            _, (items,), *position = obj.__reduce__()
        except RuntimeError:  # its dict has changed size
            return gc.get_referents(obj)
        return list(items[position[0] if position else 0 :])
    if cls is enumerate or cls is zip:  # each keeps its last tuple, to use the memory again
        return [part for part in obj.__reduce__()[1] if type(part) is not int]
    frame = obj.gi_frame if cls is GeneratorType else cls is AsyncGeneratorType and obj.ag_frame
    return _in_use(obj, frame) if frame else gc.get_referents(obj)


def _in_use(generator: Any, frame: FrameType) -> Iterator[Any]:
    """What is on its stack, and in the locals that it may read again."""
    values, names = frame.f_locals, dead_locals(frame.f_code, frame.f_lasti)
    dead = collections.Counter(id(values[name]) for name in names if name in values)
    if type(values) is dict:  # before 3.13 a copy, which would keep them all alive
        values.clear()
    for obj in gc.get_referents(generator):
        dead[id(obj)] -= 1
        if dead[id(obj)] < 0:
            yield obj
