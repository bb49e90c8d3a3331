"""What an executor's worker does with some units. It needs neither the store nor our disk."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import pickle
import time
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple, SupportsBytes

from ..calls.call import Call
from ..state import overlooked
from ..tables import Recent
from . import dask, torch
from .jobs import Job, rows_key
from .parts import Finished, Message, Unstored
from .recorder import Recorder

# The jobs that this process is running, for workers that are its own threads.
_own: dict[tuple[int, str], Offer] = {}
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


@dataclasses.dataclass
class Offer:
    """What a step shares with the workers that are its own threads."""

    job: Job
    context: contextvars.Context  # which holds such settings as the precision of decimals
    # By a task's first unit: what it has to say so far, for a step that cannot wait for its answer.
    messages: dict[int, list[Message]] = dataclasses.field(default_factory=dict)
    is_withdrawn: bool = False  # the threads stop, since no signal reaches them


class _Withdrawn(BaseException):
    pass


@contextlib.contextmanager
def offered(job: Job, token: str) -> Iterator[Offer]:
    offer = _own[os.getpid(), token] = Offer(job, contextvars.copy_context())
    try:
        yield offer
    finally:
        del _own[os.getpid(), token]


def pickled(value: Any) -> bytes:
    # Unlike pickle, it can send a lambda, or a function of a notebook.
    import cloudpickle  # type: ignore[import-untyped, unused-ignore]

    data: bytes = cloudpickle.dumps(value)
    return data


def packed(job: Job, call: Call) -> bytes:
    """With the first values of its counts, by which this process goes on keying them."""
    return pickled((job, call.first_counts()))


def _unpacked(job_bytes: SupportsBytes) -> Job:
    unpacked: tuple[Job, Any] = pickle.loads(bytes(job_bytes))
    job, counts = unpacked
    overlooked.table.inherit(counts)
    return job


def run(order: Order, job_bytes: SupportsBytes, first: int, payload: Any) -> Answer:
    dask.separate_draws()
    messages: list[Message] = []
    if offer := _own.get((os.getpid(), order.token)):
        offer.messages[first] = messages
        return offer.context.copy().run(_run, order, offer, job_bytes, payload, messages)
    return _run(order, None, job_bytes, payload, messages)


def _run(
    order: Order,
    offer: Offer | None,
    job_bytes: SupportsBytes,
    payload: Any,
    messages: list[Message],
) -> Answer:
    start, here = time.monotonic(), offer is not None
    try:
        known = offer.job if offer else _received.get(order.token)
        job = known or _unpacked(job_bytes)
        call = job.call()
    except Exception as error:
        return Answer([], here=here, trouble=f"a worker cannot load it ({error})")
    if rows_key(call) != order.key and not (known and job.options.stateless):
        trouble = "it has another key on a worker, whose code, libraries or copy of it must differ"
        return Answer([], here=here, trouble=trouble)
    if not known:
        _received.set(order.token, job).begin(call)

    def send(message: Message) -> None:
        messages.append(message)
        if offer and offer.is_withdrawn and is_running and type(message) in (Finished, Unstored):
            raise _Withdrawn

    failure: Any = None
    recorder, is_running = Recorder(job, send, call, is_task=True), True
    with torch.in_mode(order.gradient_mode), recorder, recorder.inside():
        begun = time.monotonic()
        try:
            job.run_task(payload, recorder)
        except _Withdrawn:
            pass
        except (Exception, KeyboardInterrupt) as error:  # a terminal sends Ctrl-C to workers too
            failure = error if here else _Travelling(error)
        seconds, is_running = time.monotonic() - begun, False
    return Answer(messages, seconds, time.monotonic() - start - seconds, here, failure)


class _Travelling:
    """An error on its way home. Pickling drops its traceback, and calls its class with `args`."""

    def __init__(self, error: BaseException) -> None:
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
