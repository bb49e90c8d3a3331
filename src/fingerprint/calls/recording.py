"""Collects a generator's items, and notices what a hit could not give its consumer.

Between its items, a hit only repeats seeds and incidental draws. So the generator must leave state
and the files that it has made as they are, and the consumer must leave the generator's state alone.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from xxhash import xxh3_64_digest

from .. import inputs
from ..pickling import values
from ..report import Refusal
from ..runs import Run
from ..state.glance import Glance
from ..state.unit_additions import UnitAdditions
from ..state.unit_draws import UnitDraws
from ..store.items import ItemWriter
from . import sharing
from .call import Call
from .trace import Computed

_AS_A_LIST = "Return a list instead"
_FILE_START = 1 << 16


class Stored(NamedTuple):
    """The value of a generator's entry, where it is a plain tuple."""

    returned: Any
    items: bytes | None  # None if they are in the entry's first file
    shared: list[Any]  # the objects of the key that items refer to
    draws: dict[int, Any]  # what was done to the global generators, by the number of items before


class Recording:
    """Its methods raise `Refusal`. It must be closed, and is of no use after that."""

    def __init__(self, call: Call, writer: ItemWriter, concurrent: bool) -> None:
        """`concurrent` says that other tasks may run in the middle of an item."""
        self._call, self._items = call, _Items(call, writer)
        self.seconds = 0.0
        self._made: dict[str, Any] = {}  # each file that it wrote, as the consumer first had it
        with contextlib.ExitStack() as stack:
            outcome = stack.enter_context(call.running())
            self.watch = stack.enter_context(inputs.Watch(call))
            self._state = None if call.state.is_stateless else _State(call, stack, concurrent)
            self._run = Run((self.watch,), interval=outcome and outcome.interval)
            self._open = stack.pop_all()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start, tokens = time.perf_counter(), self._state and self._state.begin()
        try:
            with self._run:
                yield
        finally:
            if self._state:
                self._state.end(tokens)
            self.seconds += time.perf_counter() - start

    def check_state(self, closely: bool = False) -> None:
        if self._state:
            self._state.check(closely)

    def add(self, item: Any) -> None:
        self.check_state()
        if len(self.watch.made) != len(self._made):
            for path in self.watch.made - self._made.keys():
                self._made[path] = _look_at(path)
        self._items.add(item)

    def finish(self, returned: Any) -> Computed:
        self.check_state(closely=True)
        for path, seen in self._made.items():
            if _look_at(path) != seen:
                raise Refusal(f"it changes or removes {path} between its items", _AS_A_LIST)
        self._open.close()
        with self._call.running():  # a run without the consumer's draws, for the entry's record
            pass
        inline, files = self._items.writer.finish()
        fields = {"seconds": self.seconds} | ({"used old": True} if self._run.used_old else {})
        stored = Stored(
            returned, inline, self._items.shared, self._state.drawn if self._state else {}
        )
        return Computed(tuple(stored), fields=fields, files=files)

    def discard(self) -> None:
        self._items.writer.discard()

    def close(self) -> None:
        self._open.__exit__(GeneratorExit, GeneratorExit(), None)  # as a run that has failed


class _State:
    """Glances at the state around each item, and makes a new key only if something has moved."""

    def __init__(self, call: Call, stack: contextlib.ExitStack, concurrent: bool) -> None:
        self._call, self._glance = call, Glance(call.state)
        # The code assigns these and never reads them, so they are in no key.
        self._unread = [(variable, variable.get()) for variable in call.state.survey.blind]
        self._draws = stack.enter_context(UnitDraws(call.state, concurrent))
        self._additions = stack.enter_context(UnitAdditions(call.state, concurrent))
        self._refusal: Refusal | None = None
        self._steps = 0
        self.drawn: dict[int, Any] = {}

    def begin(self) -> Any:
        return self._draws.begin(), self._additions.begin()

    def end(self, tokens: Any) -> None:
        """It does not raise, since the generator may be raising."""
        try:
            try:
                added = self._additions.end(tokens[1])
            finally:
                drawn = self._draws.end(tokens[0])
            if added:
                raise Refusal("it adds to a count or a list between its items", _AS_A_LIST)
            if drawn and not self._draws.is_portable(drawn):
                fix = "Give it one of its own, such as random.Random(0)"
                raise Refusal("it draws from a global generator", fix)
            if drawn:
                self.drawn[self._steps] = drawn
        except Refusal as refusal:
            self._refusal = refusal
        self._steps += 1

    def check(self, closely: bool) -> None:
        if self._refusal:
            raise self._refusal
        steady = [(variable, old) for variable, old in self._unread if variable.get() is old]
        if closely or len(steady) < len(self._unread) or self._glance.sees_a_change():
            if self._call.has_written():
                name = self._call.written()[0]
                raise Refusal(f"{name} changed while its items were being taken", _AS_A_LIST)
            self._glance, self._unread = Glance(self._call.state), steady


class _Items:
    """An object of the key is stored as its place in `shared`, so that a hit yields that object."""

    def __init__(self, call: Call, writer: ItemWriter) -> None:
        self.writer = writer
        self.shared: list[Any] = []
        self._objects = sharing.objects_of(call)
        self._places: dict[int, int] = {}
        self._last: tuple[Any, bytes] | None = None

    def add(self, item: Any) -> None:
        try:
            pickled = values.dumps(item, self._place if self._objects else None, _refuse_function)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"an item cannot be pickled ({error})") from None
        if self._last and self._last[0] is item and self._last[1] != pickled:
            raise Refusal("it yields one object again, after a change", "Yield a copy")
        self._last = item, pickled
        self.writer.add(pickled)

    def _place(self, obj: Any) -> int | None:
        if id(obj) not in self._objects:
            return None
        if id(obj) not in self._places:
            self._places[id(obj)] = len(self.shared)
            self.shared.append(obj)
        return self._places[id(obj)]


def _refuse_function(functions: list[Any]) -> NoReturn:
    """It may share variables with the generator, which goes on to change them."""
    raise Refusal(f"an item holds the function {functions[0].__qualname__}", _AS_A_LIST)


def _look_at(path: str) -> Any:
    """Two writes in quick succession may leave one time and one size."""
    if not os.path.isfile(path):
        return os.path.exists(path)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        return status.st_size, status.st_mtime_ns, xxh3_64_digest(file.read(_FILE_START))
    return None
