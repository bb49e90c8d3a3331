"""One call of a cached generator function: its items are read back, or recorded as they pass.

The key's lock is held only to look in the store and to publish, and never while an item is out.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import pickle
import sys
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

from .. import inputs
from ..pickling import values
from ..report import Refusal, tell
from ..state import draw_records
from ..store import contents, items
from .attempt import Attempt
from .generators import Source, Stream
from .lookup import Found
from .recording import Recording, Stored
from .steering import Steering
from .trace import Computed
from .verifying import Check

Items = Generator[Any, None, None]


class GeneratorAttempt(Attempt):
    verifier: _Verifier | None = None

    def find(self) -> tuple[Items, Stored] | None:
        if not (found := self._look()):
            with self._locked():
                found = self._look_again()
        return found and (self._read(found), Stored(*self._serve(found).value))

    def writer(self) -> items.ItemWriter:
        return items.ItemWriter(self.store.local, self._lookup.address)

    def is_wanted(self, item: Any, keep: Callable[[Any], object]) -> bool:
        return self._saving.is_wanted(item, keep)

    def save(self, computed: Computed, watch: inputs.Watch) -> None:
        self._watch, self._facts = watch, dict(computed.fields)
        with self._locked():
            self._save(computed)

    def warn(self, topic: str, message: str) -> None:
        self.store.warn_once((self._lookup.function, self._lookup.policy.subject), topic, message)

    def _locked(self) -> contextlib.AbstractContextManager[Any]:
        for delay in self._waits():
            time.sleep(delay)
        return self._turn

    def _check_of(self, found: Found) -> Any:
        self.verifier = _Verifier(self.call.name, self._read(found), found.value[0])
        return self.verifier

    def _read(self, found: Found) -> Items:
        _, inline, shared, _ = found.value
        with inputs.unwatched():
            paths = contents.paths(self.store.local, found.address, found.header)
            file = open(paths[0], "rb") if inline is None else io.BytesIO(inline)  # noqa: SIM115
        with file:
            for pickled in items.read(file):
                yield values.loads(pickled, shared.__getitem__) if shared else pickle.loads(pickled)


class _Verifier:
    """Compares item by item, up to the first difference."""

    def __init__(self, name: str, stored: Items, returned: Any) -> None:
        self._name, self._stored, self._returned = name, stored, returned
        self._agrees = True

    def compare(self, computed: list[Any]) -> None:
        if self._agrees:
            stored = list(itertools.islice(self._stored, 1))
            self._agrees = Check(self._name, stored).agrees(computed)

    def agrees(self, value: Any) -> bool:
        self.compare([])
        return self._agrees and Check(self._name, self._returned).agrees(value[0])


class CachedStream(Stream):
    """It reads back, or records, or has given up both and lets the generator run."""

    _is_finalizing = staticmethod(sys.is_finalizing)  # by then, this module's names may be gone

    def __init__(self, attempt: GeneratorAttempt, keep: Callable[[Any], object] | None) -> None:
        self._attempt, self._keep = attempt, keep
        self._stored: Items | None = None
        self._recording: Recording | None = None
        self._process = os.getpid()

    def open(self, generator: Any) -> None:
        self._steering = Steering(generator)
        self._begin(self._attempt.find(), concurrent=False)

    async def open_async(self, generator: Any) -> None:
        self._steering = Steering(generator)
        self._begin(await self._attempt.aside(self._attempt.find), concurrent=True)

    def _begin(self, found: tuple[Items, Stored] | None, concurrent: bool) -> None:
        if found:
            self._stored, (self.returned, _, _, self._draws) = found
        else:
            self._recording = Recording(self._attempt.call, self._attempt.writer(), concurrent)

    def stored_item(self, sent: Any, thrown: BaseException | None) -> Any:
        is_steered = sent is not None or thrown is not None
        if self._stored:
            if thrown is not None and not isinstance(thrown, Exception):  # such as Ctrl-C
                raise thrown
            try:
                if is_steered:
                    raise Refusal(_STEERED)
                item = next(self._stored, Source.END)
                if self.served in self._draws:
                    draw_records.repeat(self._draws[self.served])
                self.served += 1
                return item
            except Exception as error:
                cause = (
                    error if isinstance(error, Refusal) else f"an item is unreadable ({error!r})"
                )
            self.close()
            self._attempt.warn("stream", f"running {self._attempt.call.name} after all: {cause}")
        elif self._recording:
            with self._giving_up():
                if thrown is not None or self._process != os.getpid():
                    self.close()
                elif is_steered:
                    raise Refusal(_STEERED)
                else:
                    self._recording.check_state()
                    self._steering.check_latest()
        return Source.LIVE

    def running(self) -> contextlib.AbstractContextManager[Any]:
        return self._recording.running() if self._recording else contextlib.nullcontext()

    def add(self, item: Any) -> None:
        if self._recording:
            with self._giving_up():
                if self._keep and not self._attempt.is_wanted(item, self._keep):
                    self.close()
                    return
                self._recording.add(item)
                self._steering.lend(item)
                if verifier := self._attempt.verifier:
                    verifier.compare([item])

    def finish(self, returned: Any) -> None:
        if entry := self._entry(returned):
            self._attempt.save(*entry)

    async def finish_async(self) -> None:
        if entry := self._entry(None):
            await self._attempt.aside(self._attempt.save, *entry)

    def _entry(self, returned: Any) -> tuple[Computed, inputs.Watch] | None:
        if self._recording:
            with self._giving_up():
                self._steering.check_all()
                return self._recording.finish(returned), self._recording.watch
        return None

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        """The consumer gets its items whether or not they can be stored."""
        name = self._attempt.call.name
        try:
            with inputs.unwatched():
                yield
        except Refusal as refusal:
            self.close()
            self._attempt.warn("unstorable", refusal.warning(name))
        except OSError as error:
            self.close()
            self._attempt.warn("store", f"cannot store the result of {name}: {error}")

    def leave(self) -> None:
        if self._is_finalizing():
            return
        if self._recording and self._recording.seconds > _WORTH_TELLING:
            tell(
                f"not storing the items of {self._attempt.call.name}: its loop was left before "
                "the end, as zip and islice do. Wrap the call in list() to store them"
            )

    def close(self) -> None:
        if self._is_finalizing():  # a sweep removes its unfinished file
            return
        stored, recording = self._stored, self._recording
        self._stored = self._recording = None
        if stored:
            stored.close()
        # A forked child must leave its parent's file alone.
        if recording and self._process == os.getpid():
            recording.discard()
            recording.close()


_WORTH_TELLING = 1.0  # seconds of work, since a look at the first item is common
_STEERED = "its consumer sends or throws something into it"
