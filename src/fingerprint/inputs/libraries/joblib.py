"""joblib keeps its workers between calls, and feeds them from a thread of its own."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from ...runs import Run
from ...tables import ById
from .. import workers
from ..context import Listeners, live
from ..entries import on_entry
from ..taps import wrap

_users: ById[Listeners] = ById()


def _called(frame: FrameType) -> None:
    _users.set(frame.f_locals["self"], workers.delegating() if live else ())


def _parallel(module: Any) -> None:
    on_entry(module.Parallel.__call__, _called)

    @wrap(module.Parallel, "dispatch_one_batch")
    def dispatch(method: Callable[..., Any], parallel: Any, *args: Any, **kwargs: Any) -> Any:
        with Run(_users.get(parallel) or ()):
            return method(parallel, *args, **kwargs)


def _loky(module: Any) -> None:
    workers.follow_executor(module.ProcessPoolExecutor)


ON_IMPORT = {
    "joblib.parallel": _parallel,
    "joblib.externals.loky.process_executor": _loky,
    "loky.process_executor": _loky,
}
