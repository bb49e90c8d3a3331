"""What an adapter tells the engine: the function and its key, the units, and each call."""

from __future__ import annotations

import dataclasses
import inspect
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from xxhash import xxh3_128_hexdigest

from ..calls.call import Call, Slot
from ..calls.ignoring import Ignores, innermost
from ..calls.keys import code_in_key, identify, options_in_key
from ..state.replay import Shared
from .options import Options


class NotRowwiseError(Exception):
    """A batch's result cannot be shared out among its rows."""


class Lent(NamedTuple):
    """What finished calls have shared with their caller, if their job `shares_objects`."""

    works: list[Any]  # those whose items can change
    results: dict[int, Any]  # by unit


class Job:
    """All that a process needs to key a function and to run it on some units. It travels."""

    # What stored outputs mean. Rows pass with `reuse=` only between jobs of one form.
    form: dict[str, Any]
    noun = "row"  # for messages
    shares_objects = False  # whether items and results are the caller's own, as a table's are not
    shares_inputs = False  # whether a unit depends on what was read for the units beside it

    def __init__(self, function: Any, options: Options) -> None:
        self.function, self.options = function, dataclasses.replace(options, executor=None)
        self.name, self.full_name = identify(function)
        code = getattr(innermost(function), "__code__", None)
        self.site = code and (code.co_filename, code.co_firstlineno)
        self.is_async = inspect.iscoroutinefunction(function)
        # Now, so that a function in `depends=` is asked once, and not again by each worker.
        in_key = options_in_key(self.full_name, options.version, options.depends)
        self.option_slots = [Slot(label, value) for label, value in in_key]

    def ignores(self) -> Ignores:
        return Ignores(self.options.ignore, self.function)

    def code(self, ignores: Ignores) -> Any:
        return ignores.apply(code_in_key(self.function, self.name, self.options.version))

    def slots(self, ignores: Ignores) -> list[Slot]:
        return [Slot("", self.code(ignores)), Slot("unit", self.form)]

    def call(self) -> Call:
        """The call without any units, with the state as it is now."""
        ignores = self.ignores()
        slots = [*self.slots(ignores), *self.option_slots]
        return Call(self.name, slots, ignores, self.options.strict)

    def begin(self, call: Call) -> None:
        """A step, or a worker's copy of the job, starts out from this state."""

    def lend(self, work: Any, result: Any, lent: Lent) -> None:
        """Note a call that has been encoded."""

    def shared(self, lent: Lent) -> Shared:
        """For the calls of a link. Raises `Refusal`."""
        return Shared()

    def item_at(self, unit: int, reference: list[Any]) -> Any:
        """The object for a reference that counts from this unit."""
        raise NotImplementedError

    def take_results(self, unit: int, results: dict[int, Any]) -> None:
        """Those of a link that begins at this unit, which stand in for their outputs."""
        raise NotImplementedError

    def run_task(self, payload: Any, recorder: Any) -> None:
        """On an executor's worker: put what `Window.task` has packed through the recorder."""
        raise NotImplementedError


def rows_key(call: Call, is_copied: bool = False, key: str = "") -> str:
    """Equal wherever the function gives a unit the same output.

    The copy of it that a pool's process gets may have lost what its `lru_cache`s held.
    """
    if found := call.found_in_caches:
        return xxh3_128_hexdigest(json.dumps([key or call.key, found, is_copied]).encode())
    return key or call.key


class Window(Protocol):
    """Consecutive units that are looked up together: a whole table, or one item of a stream."""

    units: range
    sizes: Any  # an array with the number of rows in each unit. One of none is never run

    def digests(self, view: str) -> Any:
        """An array of `DIGEST`, in which no two are equal. None if the view does not apply.

        A view says which part of a unit the function has read, such as some columns.
        """

    def identify(self, units: Sequence[int], names: Sequence[Any]) -> tuple[bytes, set[str], int]:
        """The digests, views and number of rows for these `Work.names`, of any window so far."""

    def result(self, unit: int, output: bytes) -> Any:
        """What `keep=` is shown of a stored unit."""

    def task(self, missing: Any, size: int) -> tuple[Any, int]:
        """A payload for about `size` of the first missing units, and how many it covers."""


class Work(Protocol):
    """One call of the function. It has several units only with `rowwise=True`."""

    units: Sequence[int]
    neighbours: int  # equal for the calls that share their inputs. See `Job.shares_inputs`
    names: Sequence[Any]  # once it is settled: for each unit, what `Window.identify` needs

    @property
    def rows(self) -> int: ...

    def call(self) -> Any: ...

    def references(self) -> dict[int, list[Any]]:
        """After the call: by id, one for each object of the caller's that it was given."""

    def settle(self, result: Any) -> Any:
        """The result in a form that can be read twice: to be stored, and to be returned."""

    def read(self) -> Iterable[Any]:
        """The values that the function has read, which may name files."""

    def encode(self, result: Any) -> list[bytes]:
        """The output of each unit. An empty one is not stored."""

    def decode(self, outputs: list[bytes]) -> Any:
        """Do to the arguments what the function did, and return its result."""

    def results(self, result: Any) -> Iterable[Any]:
        """What `keep=` is shown of each unit."""

    def some(self, places: list[int]) -> Work:
        """With `rowwise=True`: the call for only some of its units."""

    def where(self) -> str:
        """Such as "row 7"."""
