"""What an executor's worker does with some rows. It needs neither the store nor our disk."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import pickle
import secrets
import time
import traceback
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features, Value, arrow_dataset
from datasets.table import InMemoryTable

from ..tables import Recent
from . import dask, torch
from .calling import Caller
from .observing import Observer, Report
from .options import Recipe
from .rowwise import NotRowwiseError
from .segments import Span

# The steps that this process is running, for workers that are its own threads.
_own: dict[tuple[int, str], tuple[Recipe, contextvars.Context]] = {}
_received: Recent[str, Recipe] = Recent(2)


class UnsendableError(Exception):
    """Something cannot be pickled."""


class Job(NamedTuple):
    token: str
    key: str  # which the function must have in the worker too
    gradient_mode: torch.GradientMode


class Task(NamedTuple):
    table: bytes
    rows: list[int]  # their indices in the dataset
    rank: int | None
    batch_size: int


class Outcome(NamedTuple):
    outputs: list[tuple[int, bytes, Span | None]]  # by the first row of each unit
    report: Report | None = None
    seconds: float = 0.0
    drew: int = 0  # how many units drew from `random`. They are left for the step's own process
    here: bool = False  # it ran in the step's own process, on the function itself
    error: Any = None  # from the function. It unpickles as an exception
    trouble: str | None = None  # why the executor cannot be used


@contextlib.contextmanager
def offered(recipe: Recipe) -> Iterator[str]:
    token = secrets.token_hex(16)
    _own[os.getpid(), token] = recipe, contextvars.copy_context()
    try:
        yield token
    finally:
        del _own[os.getpid(), token]


def pickled(value: Any) -> bytes:
    # Unlike pickle, it can send a lambda, or a function of a notebook.
    import cloudpickle  # type: ignore[import-untyped, unused-ignore]

    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise UnsendableError(str(error)) from error
    return data


def packed(schema: Any, tables: Iterable[Any]) -> bytes:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, schema) as writer:
        for table in tables:
            writer.write_table(table)
    data: bytes = stream.getvalue().to_pybytes()
    return data


def run(job: Job, recipe_bytes: bytes, task: Task) -> Outcome:
    dask.separate_draws()
    if own := _own.get((os.getpid(), job.token)):
        recipe, context = own  # which holds such settings as the precision of decimals
        return context.copy().run(_run, job, recipe, recipe_bytes, task)
    return _run(job, None, recipe_bytes, task)


def _run(job: Job, own: Recipe | None, recipe_bytes: bytes, task: Task) -> Outcome:
    try:
        recipe = own or _received.get(job.token)
        recipe = recipe or _received.set(job.token, pickle.loads(recipe_bytes))
        observer = Observer(recipe)
    except Exception as error:
        return Outcome([], trouble=f"a worker cannot load it ({error})")
    if observer.key() != job.key:
        trouble = "it has another key on a worker, whose code, libraries or copy of it must differ"
        return Outcome([], here=bool(own), trouble=trouble)
    collector, start = _Collector(observer, task), time.monotonic()
    failure: Any = None
    cause = None
    with torch.in_mode(job.gradient_mode), observer:
        try:
            collector.run()
        except UnsendableError as error:
            cause = str(error)
        except Exception as error:
            failure = error if own else _Travelling(error)
        seconds = time.monotonic() - start
    return Outcome(
        collector.outputs, observer.report(), seconds, collector.drew, bool(own), failure, cause
    )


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


class _Collector:
    """Has the library give the function its rows, and keeps the outputs unwritten."""

    def __init__(self, observer: Observer, task: Task) -> None:
        self._observer, self._recipe, self._task = observer, observer.recipe, task
        self._caller = Caller(self._recipe)
        self.drew = 0
        self.outputs: list[tuple[int, bytes, Span | None]] = []

    def run(self) -> None:
        recipe = self._recipe
        table = InMemoryTable.from_buffer(pa.py_buffer(self._task.table))
        rows = Dataset(table, DatasetInfo(features=recipe.features), fingerprint="unused")
        rows._format_type, rows._format_kwargs = recipe.format
        columns, batched = recipe.columns("input_columns") or None, recipe.options["batched"]
        later = inspect.iscoroutinefunction(recipe.function)
        options = {"function": self._later if later else self._now, "batched": batched}
        options["batch_size"] = self._task.batch_size
        if recipe.step == "filter":  # as Dataset.filter does it
            if later:
                masks = arrow_dataset.async_get_indices_from_mask_function
            else:
                masks = arrow_dataset.get_indices_from_mask_function
            arguments = options["function"], batched, True, True, columns, None
            options["function"] = functools.partial(masks, *arguments)
            options["features"] = Features({"indices": Value("uint64")})
            options["remove_columns"] = rows.column_names
            options["batch_size"] = 1 if later and not batched else self._task.batch_size
            options["batched"] = True
        # Dataset.map would draw a progress bar for each task.
        for _ in Dataset._map_single(
            rows, with_indices=True, with_rank=True, input_columns=columns, **options
        ):
            pass

    def _now(self, *arguments: Any) -> Any:
        given, indices, marks = self._before(arguments)
        return self._after(
            given, indices, marks, self._caller.call(given, indices, self._task.rank)
        )

    async def _later(self, *arguments: Any) -> Any:
        given, indices, marks = self._before(arguments)
        result = await self._caller.call(given, indices, self._task.rank)
        return self._after(given, indices, marks, result)

    def _before(self, arguments: tuple[Any, ...]) -> tuple[list[Any], Any, tuple[int, int]]:
        *given, places, _ = arguments
        rows = self._task.rows
        indices = [rows[place] for place in places] if type(places) is list else rows[places]
        mark = 0 if self._recipe.rows_see_their_batch else self._observer.mark()
        return given, indices, (mark, self._observer.draws)

    def _after(self, given: list[Any], indices: Any, marks: tuple[int, int], result: Any) -> Any:
        result = self._caller.plain(result, indices)
        mark, draws = marks
        span = self._observer.span(mark)
        try:
            encoded = self._caller.encode(given, indices, result)
        except NotRowwiseError as error:
            raise UnsendableError(f"{error}; remove rowwise=True") from error
        except Exception as error:
            raise UnsendableError(f"its result cannot be pickled ({error})") from error
        firsts = indices if type(indices) is list else [indices]
        if self._observer.drew() or draws != self._observer.draws:
            self.drew += len(encoded)
        else:
            self.outputs += [(row, data, span) for row, data in zip(firsts, encoded, strict=False)]
        return result if self._recipe.step == "filter" else None
