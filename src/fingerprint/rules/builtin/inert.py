"""Objects whose state cannot change a result, those that hold one value, and those refused."""

from __future__ import annotations

import _thread
import contextvars
import io
import logging
import sys
import threading
import types
import weakref
from typing import Any, NoReturn

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import IfReadable, Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..instances import described, instance, with_attributes
from ..own_reads import functions_of
from ..reading import instance_dict, state_of


def _kind_only(kind: str, obj: Any) -> Node:
    node = Node(kinds.INERT, data=kind, name=kind)
    if library_of_class(type(obj)) is None:  # the project's subclass may do more
        node.add("class", type(obj))
    return node


def _inert(kind: str, *classes: type | str) -> None:
    rule(*classes)(lambda obj, scope: _kind_only(kind, obj))


_inert("logger", logging.Logger, logging.LoggerAdapter, logging.Handler, "loguru.Logger")
_inert("progress bar", "rich.Progress", "rich.Console", "click.ProgressBar")


@rule(
    _thread.LockType,
    type(threading.RLock()),
    threading.Condition,
    threading.Semaphore,
    "anyio.CapacityLimiter",
    "anyio.Lock",
    "anyio.Semaphore",
    "asyncio.Condition",
    "asyncio.Lock",
    "asyncio.Semaphore",
    "filelock.BaseFileLock",
    "multiprocessing.Condition",
    "multiprocessing.SemLock",
    "multiprocess.SemLock",
    # Rate limiters.
    "aiolimiter.AsyncLimiter",
    "asyncio_throttle.Throttler",
    "asynciolimiter._BaseLimiter",
    "langchain_core.InMemoryRateLimiter",
    "pyrate_limiter.Limiter",
    "throttler.Throttler",
    "throttler.ThrottlerSimultaneous",
)
def lock(value: Any, scope: Scope) -> Node:
    """It decides only when code runs. What the project's subclass adds to it may decide more."""
    if not library_of_class(type(value)) and (added := _added_by_project(value)):
        return described(value, added)
    return _kind_only("lock", value)


def _added_by_project(obj: Any) -> dict[str, Any]:
    """The attributes that no method of a library's base class names."""
    theirs = {
        name
        for base in type(obj).__mro__
        if library_of_class(base)
        for member in vars(base).values()
        for function in functions_of(member)
        for name in function.__code__.co_names
    }
    return {name: part for name, part in state_of(obj).items() if name not in theirs}


@rule("ratelimit.RateLimitDecorator")
def rate_limit(value: Any, scope: Scope) -> Any:
    # Told not to raise, it returns None in the place of each call that is over the limit.
    drops_calls = not instance_dict(value).get("raise_on_limit")
    return instance(value, scope) if drops_calls else lock(value, scope)


@rule(
    "concurrent.Executor",
    "distributed.Client",
    "joblib.Parallel",
    "multiprocess.Pool",
    "multiprocessing.Pool",
)
def worker_pool(pool: Any, scope: Scope) -> Node:
    """Its size and its queue are inert. What it sets its workers up with is not."""
    node, state = _kind_only("worker pool", pool), instance_dict(pool)
    initializer, arguments = state.get("_initializer"), state.get("_initargs")
    if "_create_worker_context" in state:  # a pool of threads, since 3.14
        context = instance_dict(state["_create_worker_context"]())
        initializer, arguments = context.get("initializer"), context.get("initargs")
    if initializer is not None:
        node.add("initializer", IfReadable(initializer))
        node.add("initargs", IfReadable(tuple(arguments or ())))
    return node


@rule("tqdm.tqdm")
def progress_bar(bar: Any, scope: Scope) -> Node:
    """A bar's counters are inert. The items that it hands on are not."""
    items = instance_dict(bar).get("iterable")
    node = Node(kinds.INERT, data="progress bar", name="progress bar")
    if items is not None:
        node.add(".iterable", items)
    return node


def standard_stream(obj: Any) -> Node | None:
    """The node for standard input, output or error, whatever has been put in their place."""
    streams = [sys.stdout, sys.stderr, sys.stdin, sys.__stdout__, sys.__stderr__, sys.__stdin__]
    if any(obj is stream for stream in streams):
        return Node(kinds.INERT, data="standard stream", name="standard stream")
    return None


@rule("_io._IOBase", "tempfile._TemporaryFileWrapper")
def open_file(file: Any, scope: Scope) -> Node:
    if node := standard_stream(file):
        return node
    if isinstance(file, (io.TextIOWrapper, io.BufferedIOBase)) and _descriptor(file) in (0, 1, 2):
        return Node(kinds.INERT, data="standard stream", name="standard stream")
    raise UnhashableError(
        "an open file cannot be read without consuming it; "
        'pass fingerprint.File("its/path") and open that, or open an output inside the function'
    )


def _descriptor(file: Any) -> int | None:
    try:
        return int(file.fileno())
    except (OSError, ValueError):
        return None


@rule(io.BytesIO, io.StringIO)
def memory_file(file: Any, scope: Scope) -> Any:
    if node := standard_stream(file):
        return node
    base = io.BytesIO if isinstance(file, io.BytesIO) else io.StringIO
    state = base.__getstate__(file)
    return with_attributes(file, base, Node(base.__name__, state))  # type: ignore[arg-type]


@rule(types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
def generator(obj: Any, scope: Scope) -> NoReturn:
    raise UnhashableError("its items cannot be read without consuming them; make it a list")


@rule(types.FrameType, "builtins.PyCapsule")
def handle(obj: Any, scope: Scope) -> NoReturn:
    raise UnhashableError("it is an opaque handle")


@rule(threading.local)
def thread_local(local: threading.local, scope: Scope) -> Node:
    state = state_of(local) | threading.local.__getattribute__(local, "__dict__")
    return described(local, state)


@rule(contextvars.ContextVar)
def context_variable(variable: contextvars.ContextVar[Any], scope: Scope) -> Node:
    try:
        return labelled("context variable", {"": variable.get()})
    except LookupError:
        return Node("context variable")


@rule(weakref.ref)
def weak_reference(reference: weakref.ref[Any], scope: Scope) -> Node:
    return labelled("weak reference", {"": reference()})


@rule(*weakref.ProxyTypes)
def weak_proxy(proxy: Any, scope: Scope) -> Node:
    try:
        # A proxy hands every attribute on, so a bound method gives its target away.
        target = proxy.__init__.__self__ if not isinstance(proxy, type) else proxy.__mro__[0]
    except ReferenceError:
        target = None
    return labelled("weak reference", {"": target})


@rule(weakref.WeakValueDictionary, weakref.WeakKeyDictionary)
def weak_mapping(mapping: Any, scope: Scope) -> Node:
    return labelled("weak mapping", {"class": type(mapping), "": dict(mapping.items())})


@rule(weakref.WeakSet)
def weak_set(members: Any, scope: Scope) -> Node:
    return labelled("weak set", {"class": type(members), "": set(members)})
