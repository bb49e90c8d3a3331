"""The parts of the standard library that most programs do not import."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import workers
from ..events import READ, SETTING
from ..modules import resolved
from ..reporting import Reporter, observed
from ..taps import Arguments, tap


def _queues(module: Any) -> None:
    workers.follow_queues(module.Queue, module.LifoQueue, module.PriorityQueue)


def _parsed(reporter: Reporter, arguments: Arguments) -> None:
    if arguments.first is None:  # so it takes sys.argv
        reporter.send(observed(READ, SETTING, "command line"))


def _argparse(module: Any) -> None:
    tap(module.ArgumentParser, "parse_known_args parse_known_intermixed_args", _parsed)


ON_IMPORT: dict[str, Callable[[Any], None]] = {
    "argparse": _argparse,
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
