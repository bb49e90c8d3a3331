"""Notices a key that keeps costing more than its function, and finds the variable at fault."""

from __future__ import annotations

import itertools
import time
import types
from collections.abc import Iterator
from typing import Any

from ..hashing import kinds
from ..hashing.graph import Graph, build
from ..hashing.node import labelled
from ..hashing.scalars import SCALARS
from .call import Call

# A quicker key is the price of any cached call, and no one variable's.
_SLOW_KEY = 0.003
_IN_A_ROW = 5
_MOST_TIMED = 200
_CODE = frozenset({kinds.CALL, kinds.FUNCTION, kinds.METHOD, kinds.PARTIAL, kinds.CLASS})


class Costs:
    def __init__(self) -> None:
        self._in_a_row = 0
        self._steady: dict[str, str] = {}  # the parts that were the same in all those calls

    def complaint(self, call: Call, key_seconds: float, seconds: float | None) -> str | None:
        """Note a call. Returns a warning if it is the one that proves the point."""
        if key_seconds < _SLOW_KEY or seconds is None or key_seconds < seconds:
            self._in_a_row = 0
            return None
        self._in_a_row += 1
        if self._in_a_row > _IN_A_ROW:
            return None
        parts = call.part_digests()
        earlier = self._steady if self._in_a_row > 1 else parts
        self._steady = {label: part for label, part in parts.items() if earlier.get(label) == part}
        if self._in_a_row < _IN_A_ROW:
            return None
        variable = _costliest(call, self._steady)
        if not variable:
            return None
        return (
            f"the key of {call.name} keeps costing more than the function "
            f"({key_seconds * 1000:.3g} ms against {seconds * 1000:.3g} ms), mostly for "
            f"{variable}. If that does not change, have it read only once:\n    fp.pin({variable})"
        )


def _costliest(call: Call, steady: dict[str, str]) -> str | None:
    """The variable or argument that takes most of a key's time, if there is one."""
    slots = {slot.label: slot.value for slot in call.slots if slot.label in steady}
    graph = build(labelled(kinds.CALL, slots), lenient=True, editor=lambda node, subject: None)
    seconds = {}
    for name, value in itertools.islice(_variables(graph), _MOST_TIMED):
        seconds[name] = min(_time_to_read(value) for _ in range(2))
    if not seconds:
        return None
    costliest = max(seconds, key=seconds.__getitem__)
    stands_out = seconds[costliest] > max(sum(seconds.values()) / 3, _SLOW_KEY)
    return costliest if stands_out else None


def _time_to_read(value: Any) -> float:
    """A busy machine stretches one of these clocks, and a busy thread the other."""
    clock, processor = time.perf_counter(), time.process_time()
    build([value], ordered=True, lenient=True)
    return min(time.perf_counter() - clock, time.process_time() - processor)


def _variables(graph: Graph) -> Iterator[tuple[str, Any]]:
    """The data that code holds, as that code names it. To pin code would hide its edits."""
    todo, seen = [("", graph.root)], {graph.root}
    for name, node in todo:
        subject = graph.subjects.get(node)
        holder = isinstance(subject, types.ModuleType) or name in ("self", "cls")
        if node.kind in _CODE or holder or not name:
            for position in node.children:
                label, child = node.label(position), node.values[position]
                if child not in seen:
                    seen.add(child)
                    continues = holder and label[:1] in ("", ".")
                    todo.append((name + label if continues else label, child))
        elif type(subject) not in SCALARS and all(map(str.isidentifier, name.split("."))):
            yield name, subject
