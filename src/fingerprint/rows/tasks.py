"""What an executor's worker does with some units. It needs neither the store nor our disk."""

from __future__ import annotations

import contextlib
import contextvars
import os
import pickle
import secrets
import time
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..tables import Recent
from . import dask, torch
from .jobs import Job, rows_key
from .parts import Message
from .recorder import Recorder

# The jobs that this process is running, for workers that are its own threads.
_own: dict[tuple[int, str], tuple[Job, contextvars.Context]] = {}
_received: Recent[str, Job] = Recent(2)


class Order(NamedTuple):
    """What all the tasks of one step share."""

    token: str
    key: str  # which the function must have in the worker too
    gradient_mode: torch.GradientMode


class Answer(NamedTuple):
    messages: list[Message]
    seconds: float = 0.0  # of the units
    overhead: float = 0.0  # and of all else
    here: bool = False  # it ran in the step's own process, on the function itself
    error: Any = None  # from the function. It unpickles as an exception
    trouble: str | None = None  # why the executor cannot be used


@contextlib.contextmanager
def offered(job: Job) -> Iterator[str]:
    token = secrets.token_hex(16)
    _own[os.getpid(), token] = job, contextvars.copy_context()
    try:
        yield token
    finally:
        del _own[os.getpid(), token]


def pickled(value: Any) -> bytes:
    # Unlike pickle, it can send a lambda, or a function of a notebook.
    import cloudpickle  # type: ignore[import-untyped, unused-ignore]

    data: bytes = cloudpickle.dumps(value)
    return data


def run(order: Order, job_bytes: bytes, payload: Any) -> Answer:
    dask.separate_draws()
    if own := _own.get((os.getpid(), order.token)):
        job, context = own  # which holds such settings as the precision of decimals
        return context.copy().run(_run, order, job, job_bytes, payload)
    return _run(order, None, job_bytes, payload)


def _run(order: Order, own: Job | None, job_bytes: bytes, payload: Any) -> Answer:
    start, here = time.monotonic(), own is not None
    try:
        known = own or _received.get(order.token)
        job = known or pickle.loads(job_bytes)
        call = job.call()
    except Exception as error:
        return Answer([], here=here, trouble=f"a worker cannot load it ({error})")
    if rows_key(call) != order.key and not (known and job.options.stateless):
        trouble = "it has another key on a worker, whose code, libraries or copy of it must differ"
        return Answer([], here=here, trouble=trouble)
    if not known:
        _received.set(order.token, job)
    messages: list[Message] = []
    failure: Any = None
    recorder = Recorder(job, messages.append, call, is_task=True)
    with torch.in_mode(order.gradient_mode), recorder, recorder.inside():
        begun = time.monotonic()
        try:
            job.run_task(payload, recorder)
        except Exception as error:
            failure = error if here else _Travelling(error)
        seconds = time.monotonic() - begun
    return Answer(messages, seconds, time.monotonic() - start - seconds, here, failure)


class _Travelling:
    """An error on its way home. Pickling drops its traceback, and calls its class with `args`."""

    def __init__(self, error: Exception) -> None:
        error.add_note("On the worker:\n" + "".join(traceback.format_exception(error)))
        plain = RuntimeError(f"{type(error).__name__}: {error}")
        for form in (error, (type(error), error.args, vars(error)), plain):
            with contextlib.suppress(Exception):
                self._data = pickled(form)
                _arrived(self._data)
                return

    def __reduce__(self) -> Any:
        return _arrived, (self._data,)


def _arrived(data: bytes) -> Any:
    form = pickle.loads(data)
    if type(form) is not tuple:
        return form
    kind, args, attributes = form
    error = kind.__new__(kind, *args)
    vars(error).update(attributes)
    return error
