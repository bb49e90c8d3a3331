"""Notices a consumer that steers a generator by changing an item, as `os.walk` is pruned."""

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
from typing import Any

from ..bytecode.liveness import dead_locals
from ..hashing.scalars import SCALARS
from ..state.digests import checksum
from ..state.first_use import parts_of

_CODE = (type, FunctionType, ModuleType, CodeType, FrameType)
_LOOPED: tuple[Iterable[Any], ...] = ([], (), {}.values(), {}.items())
_ITERATORS = tuple(type(iter(container)) for container in _LOOPED)
_FREE_SECONDS = 0.02
_SHARE_OF_TIME = 0.1


class Steering:
    """Watches the parts of the latest item that the generator can still use.

    A search for them takes as long as the generator's state is large, so it is made as often as
    time allows. In between, whole items are watched if any search has found something.
    """

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._start, self._spent = time.perf_counter(), -_FREE_SECONDS
        self._has_kept = False
        self._watched: list[Any] = []
        self._digest = b""

    def lend(self, item: Any) -> None:
        """Before the consumer gets it."""
        now = time.perf_counter()
        if self._spent <= (now - self._start) * _SHARE_OF_TIME:
            self._watched = _kept_parts(item, self._generator)
            self._has_kept |= bool(self._watched)
            self._spent += time.perf_counter() - now
        else:
            self._watched = [item] if self._has_kept else []
        if self._watched:
            self._digest = checksum(self._watched)

    def is_steered(self) -> bool:
        """When the consumer asks for the next item."""
        watched, self._watched = self._watched, []
        return bool(watched) and checksum(watched) != self._digest


def _kept_parts(item: Any, generator: Any) -> list[Any]:
    parts = {id(part) for part in _below(item, parts_of) if _can_change(part)}
    return [obj for obj in _below(generator, _in_reach_of) if id(obj) in parts] if parts else []


def _can_change(obj: Any) -> bool:
    cls: Any = type(obj)
    return cls.__hash__ is None or cls.__eq__ is object.__eq__


def _below(root: Any, parts: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    seen, todo = {}, [root]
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
