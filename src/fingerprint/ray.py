"""An executor on a Ray cluster.

Its workers are actors and not tasks. An actor keeps its GPU, and so the model that it has loaded.
Ray ends the process of a task that used a GPU, or else may give its next task another one.
"""

from __future__ import annotations

import collections
import concurrent.futures as futures
import dataclasses
import threading
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, SupportsBytes, TypeVar

import ray
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayActorError, RayTaskError

__all__ = ["Executor"]

P = ParamSpec("P")
R = TypeVar("R")
_IDLE_SECONDS = 30.0  # after which a worker gives its resources back
_ATTEMPTS = 3  # of a call whose worker dies. The call itself may be the cause
_DEATHS = (RayActorError, OutOfMemoryError)
_RESOURCES = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}


class Executor(futures.Executor):
    """Runs calls on Ray, and starts or joins a cluster with `ray.init()` if there is none yet.

    max_workers: by default, as many as the cluster has room for when the first call is made.
    options: Ray's, for each worker, such as `num_gpus`, `resources` or `runtime_env`.
    """

    def __init__(self, *, max_workers: int | None = None, **options: Any) -> None:
        if max_workers is not None and (type(max_workers) is not int or max_workers < 1):
            raise ValueError(f"max_workers= takes a whole number from 1 up, not {max_workers!r}")
        self._size, self._options = max_workers, {"num_cpus": 1, **options}
        self._pool = _Pool(ray.remote(**self._options)(_Worker))
        weakref.finalize(self, self._pool.close).atexit = False

    @property
    def _max_workers(self) -> int:
        """Named as in the standard library's executors."""
        _connect()
        self._size = self._size or _room(self._options)
        return self._size

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> futures.Future[R]:
        call = _Call(futures.Future(), (fn, args, kwargs))
        self._pool.add(call, self._max_workers)
        return call.future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        threads = self._pool.close(cancel_futures)
        for thread in threads if wait else ():
            thread.join()

    def _share(self, data: bytes) -> SupportsBytes:
        """What to send with each call in place of these bytes."""
        _connect()
        return _Shared(ray.put(data))


def _connect() -> None:
    if not ray.is_initialized():
        ray.init()


def _room(options: dict[str, Any]) -> int:
    """At least one, since a worker that waits makes a cluster grow."""
    needs = {name: options.get(option) for option, name in _RESOURCES.items()}
    needs |= options.get("resources") or {}
    total = ray.cluster_resources()
    fitting = [int(total.get(name, 0) / amount) for name, amount in needs.items() if amount]
    return max(1, min(fitting, default=1))


@dataclasses.dataclass
class _Shared:
    """Ray would fetch a bare reference for every call. This is fetched only when it is read."""

    reference: Any

    def __bytes__(self) -> bytes:
        return bytes(ray.get(self.reference))


class _Worker:
    def run(self, parts: Any) -> Any:
        function, args, kwargs = parts
        return function(*args, **kwargs)


@dataclasses.dataclass
class _Call:
    future: futures.Future[Any]
    parts: Any
    attempts: int = 0


class _Pool:
    """A thread for each worker. A call waits here, and can be cancelled, until a worker is free."""

    def __init__(self, actor_class: Any) -> None:
        self._actor_class = actor_class
        self._waiting: collections.deque[_Call] = collections.deque()
        self._changed = threading.Condition()
        self._threads: set[threading.Thread] = set()
        self._busy = 0  # threads that have a call
        self._is_closed = False

    def add(self, call: _Call, most_workers: int) -> None:
        with self._changed:
            if self._is_closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._waiting.append(call)
            self._changed.notify()
            if len(self._threads) < min(most_workers, self._busy + len(self._waiting)):
                thread = threading.Thread(target=self._serve, name="fingerprint-ray", daemon=True)
                thread.start()
                self._threads.add(thread)

    def close(self, cancel: bool = False) -> list[threading.Thread]:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            calls, threads = list(self._waiting), list(self._threads)
        for call in calls if cancel else ():
            call.future.cancel()
        return threads

    def _serve(self) -> None:
        """Replace each worker that ends, for as long as calls are waiting."""
        while True:
            with self._changed:
                if not self._has_calls():
                    self._threads.remove(threading.current_thread())
                    return
            actor = None
            try:
                if not ray.is_initialized():  # Ray would start a new cluster
                    raise RuntimeError("Ray was shut down while calls were waiting")
                actor = self._actor_class.remote()
                is_alive = self._has_started(actor)
                while is_alive and (call := self._next(_IDLE_SECONDS)):
                    is_alive = self._run(actor, call)
            except Exception as error:  # of starting, such as a bad `runtime_env`
                if call := self._next(0):
                    call.attempts += 1
                    self._fail(call, error)
            finally:
                if actor is not None and ray.is_initialized():
                    ray.kill(actor)

    def _has_started(self, actor: Any) -> bool:
        """There may never be room for it, and then the other workers take all the calls."""
        ready = actor.__ray_ready__.remote()
        while self._has_calls() and ray.is_initialized():
            try:
                return bool(ray.get(ready, timeout=0.5))
            except GetTimeoutError:
                continue
        return False

    def _has_calls(self) -> bool:
        with self._changed:
            while self._waiting and self._waiting[0].future.cancelled():
                self._waiting.popleft().future.set_running_or_notify_cancel()
            return bool(self._waiting)

    def _next(self, seconds: float) -> _Call | None:
        with self._changed:
            while self._changed.wait_for(lambda: self._waiting or self._is_closed, seconds):
                if not self._waiting:
                    break
                call = self._waiting.popleft()
                if call.future.running() or call.future.set_running_or_notify_cancel():
                    self._busy += 1
                    return call
        return None

    def _run(self, actor: Any, call: _Call) -> bool:
        """Returns whether the worker is still alive."""
        try:
            if call.attempts:  # idle workers that were lost with their machine are not its fault
                ray.get(actor.__ray_ready__.remote())
            call.attempts += 1
            result = ray.get(actor.run.remote(call.parts))
        except RayTaskError as error:
            error.cause.add_note(f"On the worker:\n{error}")
            self._finish(call, error=error.cause)
        except Exception as error:  # or an argument cannot be pickled
            self._fail(call, error)
            return not isinstance(error, _DEATHS)
        else:
            self._finish(call, result)
        return True

    def _fail(self, call: _Call, error: Exception) -> None:
        if not isinstance(error, _DEATHS) or call.attempts >= _ATTEMPTS:
            return self._finish(call, error=error)
        with self._changed:
            self._busy -= 1
            self._waiting.appendleft(call)
            self._changed.notify()

    def _finish(self, call: _Call, result: Any = None, error: BaseException | None = None) -> None:
        with self._changed:
            self._busy -= 1
        if error is None:
            call.future.set_result(result)
        else:
            call.future.set_exception(error)
