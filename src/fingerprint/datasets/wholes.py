"""A step's whole result as one cached call, so that an unchanged rerun reads no rows."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
from collections.abc import Callable
from typing import Any

from ..calls.attempt import Attempt
from ..calls.call import Call, Overtaken
from ..calls.engine import attempts
from ..calls.ignoring import innermost
from ..calls.keys import identify
from ..calls.lookup import Lookup
from ..calls.trace import Computed, Policy
from ..hasher import announce
from ..pickling import datasets as rows
from ..report import warn
from ..state.keyed import UnreadableLoad
from ..store.stores import absolute, open_store
from . import dask
from .options import Settings, layout_of, whole_slots

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Unkeyed(Exception):
    """Under `strict`, a step has no key, and its function has not run. The cause says why."""


class _Keyless(Exception):
    """A step must run without a key. The argument is the warning."""


def cached(
    step: str,
    function: Any,
    dataset: Any,
    options: dict[str, Any],
    settings: Settings,
    run: Callable[[Attempt | None], Computed],
) -> tuple[Any, bool]:
    """The step's result, and whether it is in the store.

    `run` computes it for an attempt that has missed, or in memory if it is given None. It logs the
    miss itself.
    """
    store = open_store(absolute(settings.store))  # first, since it holds the digests of datasets
    dask.separate_draws()
    name, full_name = identify(function) if function else (step, step)
    code = getattr(innermost(function), "__code__", None)
    site = code and (code.co_filename, code.co_firstlineno)
    policy = Policy(subject=site, layout=layout_of(options, settings.ignore), logs_its_miss=True)

    def begin(refresh: bool) -> Attempt:
        try:
            slots, ignores = whole_slots(step, function, dataset, options, settings)
            call = Call(name, slots, ignores, settings.strict)
        except Exception as error:
            if settings.strict:
                raise Unkeyed(str(error)) from error
            if isinstance(error, UnreadableLoad):
                raise _Keyless(error.refusal.warning(name)) from None
            raise
        announce(call.graph)
        return Attempt(Lookup(store, call, full_name, policy), refresh)

    def compute() -> Computed:
        try:
            return run(attempt)
        except Exception as error:
            # A function that has changed its state cannot begin again.
            if not _is_the_stores_fault(error, attempt.work) or attempt.call.moved():
                raise
            warn(f"cannot write rows to the store ({error}); running {name} again in memory")
            return run(None)

    try:
        for attempt in attempts(begin, options.get("load_from_cache_file") is False):
            with contextlib.suppress(Overtaken):
                result, header, _ = attempt.run(compute)
                break
    except _Keyless as keyless:
        warn(str(keyless))
        return run(None).value, False
    if result is None or header:
        return result, bool(header)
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
