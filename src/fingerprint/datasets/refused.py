"""Finds the stored outputs that the library has refused to write, so that they are computed again.

It writes a thousand rows at a time, and its error names none of them. So it is given the latest
units again, in ever smaller groups, beside one that is like most.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..rows.plan import DONE
from ..rows.step import Step
from . import outputs
from .calling import RowsWork
from .units import Rows

_IN_FLIGHT = 1000  # async calls that the library runs at once
_MOST_MODELS = 3
_WRITING = ("features", "disable_nullable", "try_original_type", "on_mixed_types")


def forget_refused(step: Step, window: Rows, first_own: int) -> None:
    """The plan's segments from number `first_own` on are this run's."""
    step.publisher.publish()
    suspects = _suspects(step, window, first_own)
    if not suspects:
        return
    trial = _Trial(step, window)
    shapes = {unit: _shape(outputs.loads(trial.output(unit))[::2]) for unit in suspects}
    usual = collections.Counter(shapes.values()).most_common(1)[0][0]
    full = max(window.sizes[suspects])
    alike = [unit for unit in suspects if shapes[unit] == usual and window.sizes[unit] == full]
    model = next((unit for unit in alike[:_MOST_MODELS] if trial.accepts([unit])), None)
    # The rest of a grown input is given the features that the rows before it have settled.
    is_rest = window.rows.start > 0 and not window.job.options.shard
    if model is not None:
        others = [unit for unit in suspects if unit != model]
        refused = trial.refused_beside(model, others)
        if not refused and window.job.given.get("on_mixed_types"):
            # Unlike values that are written together become JSON. Apart, they clash.
            refused = _Trial(step, window, on_mixed_types=None).refused_beside(model, others)
    elif is_rest or window.job.given.get("features") is None:
        refused = [unit for unit in suspects if not trial.accepts([unit])]
    else:  # then that option is the likelier fault
        refused = []
    if refused:
        found = filter(None, map(step.plan.find, refused))
        step.refuse([(segment, place) for segment, place in found])


def _suspects(step: Step, window: Rows, first_own: int) -> list[int]:
    job, cuts = window.job, window.cuts
    numbers = np.frombuffer(step.plan.segment_of, np.int32)
    is_reached = (np.frombuffer(step.plan.progress, np.uint8) == DONE) | (numbers >= first_own)
    count = 1 + _IN_FLIGHT * job.is_async
    if job.options.rowwise:
        count *= cuts.batch_size
    elif not job.given["batched"]:
        count += job.given["writer_batch_size"] or _IN_FLIGHT
    # The first units show what the library has taken the columns to be. Processes may disagree.
    leading = max(count, _MOST_MODELS) if len(cuts.shards) > 1 else _MOST_MODELS
    found: list[int] = []
    for shard in filter(None, cuts.shards):
        first, last = cuts.unit_of(shard[0]), cuts.unit_of(shard[-1])
        if len(reached := np.flatnonzero(is_reached[first : last + 1]) + first):
            found += range(first, min(first + leading, reached[-1]))
            found += range(max(first, reached[-1] - count), reached[-1] + 1)
    return [unit for unit in dict.fromkeys(found) if numbers[unit] >= 0]


def _shape(value: Any, depth: int = 4) -> Any:
    if depth and isinstance(value, Mapping):
        return frozenset((name, _shape(part, depth - 1)) for name, part in value.items())
    if depth and isinstance(value, tuple):
        return tuple(_shape(part, depth - 1) for part in value)
    if depth and isinstance(value, list) and value:
        return list, _shape(value[0], depth - 1)
    return type(value)


class _Trial:
    """Stands for a recorder, and only gives stored outputs."""

    def __init__(self, step: Step, window: Rows, **changed: Any) -> None:
        self._plan, self._window, self._changed = step.plan, window, changed

    def output(self, unit: int) -> bytes:
        found = self._plan.find(unit)
        assert found
        return found[0].output(found[1])

    def run(self, work: RowsWork) -> Any:
        return work.decode(list(map(self.output, work.units)))

    async def run_async(self, work: RowsWork) -> Any:
        return self.run(work)

    def accepts(self, units: list[int]) -> bool:
        job = self._window.job
        options = {name: job.given[name] for name in _WRITING if name in job.given}
        options |= self._changed | {
            "remove_columns": job.columns("remove_columns"),
            "writer_batch_size": len(units),
        }
        try:
            self._window.part(units).run(job, self, writes=True, **options)
        except Exception:
            return False
        return True

    def refused_beside(self, model: int, units: list[int]) -> list[int]:
        if not units or self.accepts([model, *units]):
            return []
        if len(units) == 1:
            return units
        half = len(units) // 2
        return self.refused_beside(model, units[:half]) + self.refused_beside(model, units[half:])
