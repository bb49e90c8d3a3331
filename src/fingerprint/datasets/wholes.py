"""A step's whole result as one cached call, so that an unchanged rerun reads no rows."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Callable
from typing import Any

from ..calls.attempt import MISS, Attempt, Policy
from ..calls.call import Call
from ..calls.engine import until_settled
from ..calls.ignoring import innermost
from ..calls.keys import identify
from ..calls.state.keyed import UnreadableLoad
from ..explain.result import Change
from ..hasher import announce
from ..report import Unstorable, warn
from ..store import rows
from ..store.stores import absolute, open_store
from . import dask
from .options import Settings, layout_of, whole_slots

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_LAYOUT = "layout"


class Unkeyed(Exception):
    """Under `strict`, a step has no key, and its function has not run. The cause says why."""


class _Keyless(Exception):
    """A step must run without a key. The argument is the warning."""


class StepCall(Call):
    """Its entries also record the layout under which they were made, and serve only that."""

    def __init__(
        self, step: str, function: Any, dataset: Any, options: dict[str, Any], settings: Settings
    ) -> None:
        slots, ignores = whole_slots(step, function, dataset, options, settings)
        name, self.function = identify(function) if function else (step, step)
        super().__init__(name, slots, ignores, settings.strict)
        self.refresh = options.get("load_from_cache_file") is False
        self.layout = layout_of(options, settings.ignore)
        self.unstorable: str | None = None  # what a worker has found against storing the result

    def pack(self, result: Any) -> Any:
        if self.unstorable:
            raise Unstorable(self.unstorable)
        packed = super().pack(result)
        if self.layout:
            packed.record[_LAYOUT] = self.layout
        return packed

    def accepts(self, record: Any) -> bool:
        if record is None:
            return super().accepts(None)
        # A refresh replaces the entries that it accepts, which must be those of any layout.
        fits = self.refresh or record.get(_LAYOUT, {}) == self.layout
        return fits and super().accepts(_of_state(record))

    def unpack(self, value: Any, record: Any) -> Any:
        return super().unpack(value, _of_state(record))

    def result_of(self, value: Any, record: Any) -> Any:
        return super().result_of(value, _of_state(record))

    def why_not(self, record: Any) -> list[Change]:
        then = self.layout if record is None else record.get(_LAYOUT, {})
        names = [name for name in then | self.layout if then.get(name) != self.layout.get(name)]
        changes = [Change(name, "content", "changed") for name in sorted(names)]
        return [*changes, *super().why_not(_of_state(record))]


def _of_state(record: Any) -> Any:
    return record and {name: value for name, value in record.items() if name != _LAYOUT}


def cached(
    step: str,
    function: Any,
    dataset: Any,
    options: dict[str, Any],
    settings: Settings,
    run: Callable[[Attempt | None], Any],
) -> tuple[Any, bool]:
    """The step's result, and whether it is in the store.

    `run` computes it for an attempt that has missed, or in memory if it is given None. It logs the
    miss itself.
    """
    store = open_store(absolute(settings.store))  # first, since it holds the digests of datasets
    dask.separate_draws()
    attempt: Attempt

    def begin() -> Attempt:
        nonlocal attempt
        try:
            call = StepCall(step, function, dataset, options, settings)
        except Exception as error:
            if settings.strict:
                raise Unkeyed(str(error)) from error
            if isinstance(error, UnreadableLoad):
                raise _Keyless(error.warning(identify(function)[0])) from None
            raise
        announce(call.graph)
        code = getattr(innermost(function), "__code__", None)
        policy = Policy(subject=code and (code.co_filename, code.co_firstlineno))
        attempt = Attempt(store, call, call.function, call.refresh, policy)
        attempt.defer_log = True
        attempt.borrows = step == "filter"  # release 0.1 would take its places for its rows
        return attempt

    def compute() -> Any:
        try:
            return run(attempt)
        except Exception as error:
            # A function that has changed its state cannot begin again.
            if not _is_the_stores_fault(error, attempt.work) or attempt.call.moved():
                raise
            name = attempt.call.name
            warn(f"cannot write rows to the store ({error}); running {name} again in memory")
            return run(None)

    try:
        result = until_settled(begin, compute)
    except _Keyless as keyless:
        warn(str(keyless))
        return run(None), False
    if result is MISS:
        return result, False
    if attempt.stored:
        return result, True
    if settings.on_unstored:
        settings.on_unstored()
    # Its files have gone with the work folder.
    own = result["passed"] if isinstance(result, dict) else result
    rows.detached(own)._fingerprint = secrets.token_hex(16)
    return result, False


def _is_the_stores_fault(error: BaseException, work: str | None) -> bool:
    cause = error if isinstance(error, OSError) else error.__cause__
    if not work or not isinstance(cause, OSError):
        return False
    return cause.errno in _NO_ROOM or not os.path.isdir(work)
