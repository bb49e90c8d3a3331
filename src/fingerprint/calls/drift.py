"""Remembers what calls did to their own state, so that it does not move their keys.

How far a change is overlooked depends on how harmless it is. A count that nothing reads, a memo
and a lazily loaded model are overlooked for any arguments. A change that results may depend on is
overlooked only when a call is repeated: new arguments are keyed by the state as it really is, so
no result is ever stored under a state that it was not computed from.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..hashing.node import Node
from .effects import Change, Effects

_MOST_STATES = 4
_MOST_CALLS = 10_000


class Epoch(NamedTuple):
    """How to key calls while the state is as it is."""

    shared: Node  # for a call not seen before
    bases: dict[bytes, Node]  # for a repeated call, by the digest of its arguments

    def after(self, change: Change, state: Node, arguments: bytes, base: Node) -> Epoch:
        if change <= Change.CACHE:
            return self
        return Epoch(state, self.bases if change is Change.GROWN else {arguments: base})


class Run(NamedTuple):
    """One call's view of the state."""

    arguments: bytes
    before: Node  # as it was
    base: Node  # as it is keyed
    epoch: Epoch
    effects: Effects


class Drift:
    def __init__(self, name: str = "", of_argument: bool = False) -> None:
        self.name = name  # of the parameter that holds the state, if one does
        self.of_argument = of_argument
        # An argument that a call has really changed is another argument.
        self._most = Change.CACHE if of_argument else Change.REPLACED
        self.running: list[Run] = []
        self.changed = False  # a call has changed the state
        self._epochs: dict[bytes, Epoch] = {}
        self._last: tuple[Node, Epoch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Digests are enough for a worker to arrive at the same keys."""

        epochs = {
            digest: Epoch(_bare(epoch.shared), {k: _bare(v) for k, v in list(epoch.bases.items())})
            for digest, epoch in list(self._epochs.items())
            if self.changed
        }
        return vars(self) | {"running": [], "_epochs": epochs, "_last": None}

    def settle(self, arguments: bytes, now: Node, effects: Effects, earlier: Sequence[Run]) -> Run:
        """Choose the node to key by. `earlier` are the calls that ran as hashing began."""
        epoch = self._epochs.get(now.digest) or self._trace(now, effects, earlier)
        if len(epoch.bases) >= _MOST_CALLS:
            epoch.bases.clear()
        base = epoch.bases.setdefault(arguments, epoch.shared)
        if epoch.shared.digest == now.digest:
            epoch = epoch._replace(shared=now)
        base = next(node for node in (now, epoch.shared, base) if node.digest == base.digest)
        return Run(arguments, now, base, epoch, effects)

    def _trace(self, now: Node, effects: Effects, earlier: Sequence[Run]) -> Epoch:
        """The epoch of a state that no finished call has left."""
        for run in reversed([*earlier, *self.running]):
            change = run.effects.judge(run.before, now, self.name).change
            if change <= self._most:
                return run.epoch.after(change, now, run.arguments, run.base)
        # Another function may have added to a count that this one only adds to as well.
        if self._last and not effects.judge(self._last[0], now, self.name).change:
            return self._enter(now, self._last[1])
        return self._enter(now, Epoch(_bare(now), {}))  # a graph would keep its data alive

    def leave(self, run: Run, after: Node, change: Change) -> None:
        if change > self._most:
            return
        self.changed = True
        if change is Change.GROWN:  # were the state reset, later calls would not have happened
            self._epochs.pop(run.before.digest, None)
        self._enter(after, run.epoch.after(change, after, run.arguments, run.base))

    def _enter(self, state: Node, epoch: Epoch) -> Epoch:
        recent = [pair for pair in list(self._epochs.items()) if pair[0] != state.digest]
        self._epochs = dict([*recent[1 - _MOST_STATES :], (state.digest, epoch)])
        self._last = (state, epoch) if self.changed else None
        return epoch


def _bare(node: Node) -> Node:
    return Node(node.kind, digest=node.digest)
