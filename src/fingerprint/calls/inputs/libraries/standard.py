"""The parts of the standard library that most programs do not import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import workers
from ..modules import resolved
from ..taps import tap


def _queues(module: Any) -> None:
    workers.follow_queues(module.Queue, module.LifoQueue, module.PriorityQueue)


ON_IMPORT: dict[str, Callable[[Any], None]] = {
    "asyncio.queues": _queues,
    "queue": _queues,
    "concurrent.futures.thread": lambda module: workers.follow_executor(module.ThreadPoolExecutor),
    "concurrent.futures.process": lambda module: workers.follow_executor(
        module.ProcessPoolExecutor
    ),
    "multiprocessing.pool": workers.follow_pool,
    "multiprocessing.process": workers.follow_processes,
    # The fork of it that datasets uses.
    "multiprocess.pool": workers.follow_pool,
    "multiprocess.process": workers.follow_processes,
    "pydoc": lambda module: tap(module, "locate", resolved),
}
