"""One call: its key, and what a hit must do to stand in for it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from ..explain.result import Change
from ..hashing import kinds
from ..hashing.node import Deferred, Node, join
from ..hashing.pickler import KeyPickler
from ..hashing.walk import Scope
from ..report import Unstorable
from ..rules.files import CONTENT
from ..tables import once
from .ignoring import Ignores
from .state import caveats, chance, draws
from .state.keyed import KeyedState
from .state.lru import Held
from .state.outcome import Outcome
from .state.overlap import Interval
from .state.overlooked import FirstCounts, Overlooked
from .state.proofs import Kind
from .state.replay import Packed, Record, Refusal, Replay
from .state.survey import unwrapped
from .state.variables import Variable

_MOST_NOTED = 100


class Slot(NamedTuple):
    """A part of a call's key. The function's has an empty label, and comes first."""

    label: str
    value: Any
    default: Variable | None = None  # if the value is a parameter's default


class Overtaken(Exception):
    """Other calls have changed the state since this call's key was made."""


class Call:
    def __init__(
        self, name: str, slots: list[Slot], ignores: Ignores | None = None, strict: bool = False
    ) -> None:
        """With `strict`, nothing is overlooked: a hit repeats all that the call does."""
        self.name, self.slots, self.strict = name, slots, strict
        self.waivers = ignores.waivers if ignores else ()
        self._ignores, self._writes_before = ignores, Interval.writes_so_far
        self._function = unwrapped(slots[0].value)
        self._keyed = KeyedState(Deferred(_call, slots), name, self._function, strict)
        self._outcome: Outcome | None = None
        self.graph = self._keyed.graph
        self.key = self.graph.key
        if ignores:
            ignores.check(name)

    def part_digests(self) -> dict[str, str]:
        """A digest for each slot, by which to find a similar call without opening it."""
        return {
            slot.label: _digest_of(value)[:8].hex()
            for slot, value in zip(self.slots, self.graph.root.values, strict=True)
        }

    @property
    def found_in_caches(self) -> dict[str, str]:
        """What other code has left in its `lru_cache`s, which counts although it is in no key."""
        return self._keyed.found_in_caches

    @property
    def writes_state(self) -> bool:
        """Whether its code may change state in its key, beyond what is overlooked."""
        return self._keyed.writes_state

    @property
    def carriers(self) -> list[Any]:
        """The memos, lazy loads and `lru_cache`s, which hand what one call read to the next."""
        if self._keyed.is_stateless:
            return []
        return [*self._keepers(), *self._keyed.inner_getters]

    def _keepers(self) -> list[Overlooked | Held]:
        overlooked = [found for _, found in self._keyed.overlooked.values()]
        filled = [found for found in overlooked if found.kind is not Kind.WRITE_ONLY]
        return [*filled, *(held for _, held, _ in self._keyed.caches)]

    def first_counts(self) -> FirstCounts:
        return self._keyed.first_counts()

    def size_of(self, carrier: Any) -> int | None:
        """Changes at once when a memo or a lazy load is filled. None if nothing does."""
        for variable, found in self._keyed.overlooked.values():
            if found is carrier and not variable.is_per_thread:
                value = variable.seen()
                return len(value) if found.kind is Kind.MEMO and type(value) is dict else id(value)
        return None

    @once
    def paths(self) -> dict[str, bytes | None]:
        """Each `Path` in the key, and the digest of its content if it names a file."""
        found: dict[str, bytes | None] = {}
        for node, subject in self.graph.subjects.items():
            if (position := _content_of(node)) is not None:
                content = node.values[position]
                found[os.fspath(subject)] = content.data if type(content) is Node else None
        return found

    @once
    def key_without_files(self) -> str | None:
        if not self.paths:
            return None
        graph = self._keyed.again(editor=_blank_content)
        return None if graph.errors else graph.key

    def running(self) -> Outcome:
        """Run the function inside this context manager."""
        self._outcome = Outcome(self._keyed, self._blind)
        if self._is_overtaken():
            self._outcome.refusal = "other calls changed its state while it waited to run", ""
        return self._outcome

    @property
    def changed_state(self) -> bool:
        """After `running`: whether the key or a global generator has moved."""
        return self._outcome is not None and self._outcome.changed_state

    @property
    def changed_own_state(self) -> bool:
        """As `changed_state`, but for unseeded draws from `random`, as between retries."""
        outcome = self._outcome
        if outcome is None or self.strict or outcome.moved != ["random"]:
            return self.changed_state
        is_kept = any(package == "random" for package, _ in self._keyed.names_in_fills)
        return outcome.wrote or is_kept or "random" in draws.seeded(self._keyed.survey)

    @property
    def keeps_chance(self) -> bool:
        """Whether one run leaves a drawn value for later ones, which a hit would draw anew."""
        return chance.is_fresh(self._keyed.names_in_fills)

    def moved(self) -> bool:
        """Inside `running`: what `changed_state` would say now."""
        assert self._outcome
        self._outcome.look()
        return self.changed_state

    def generators_moved(self) -> bool:
        assert self._outcome
        return bool(self._outcome.draws.moved())

    def pack(self, result: Any) -> Packed:
        """What to store. Raises Unstorable if a hit could not stand in for this run."""
        outcome = self._outcome
        assert outcome
        try:
            if outcome.refusal:
                raise Refusal(*outcome.refusal)
            if self.strict:
                self._refuse_what_stays_undone(outcome)
            if self._keyed.is_stateless and not outcome.moved:
                return Packed(result, {}, None, lambda: None)
            packed = self._replay.pack(result, outcome, self._refusal)
        except Refusal as refusal:
            raise Unstorable(self._refusal(*refusal.args)) from None
        caveats.give(self.name, self._function, packed.record)
        return packed

    def _refuse_what_stays_undone(self, outcome: Outcome) -> None:
        if libraries := outcome.moved or sorted(draws.seeded(self._keyed.survey)):
            raise Refusal(f"it draws from the global generator of {libraries[0]}", "")
        if not self._keyed.is_stateless and outcome.writes.uncovered:
            first = outcome.writes.uncovered[0]
            raise Refusal(f"it changes {first.path} in place", first.name)

    def was_stored(self, withdraw: Callable[[], Any]) -> None:
        """Only a later call can show that this one changed what it loaded. Its entry then goes."""
        for keeper in self._keepers():
            if len(keeper.withdrawals) < _MOST_NOTED:
                keeper.withdrawals.append(withdraw)

    def accepts(self, record: Record | None) -> bool:
        """Whether an entry's state fits this call. None is for an entry from before records."""
        if record is None:
            keyed = self._keyed
            return not (keyed.writes_state or keyed.holds_a_generator() or keyed.found_in_caches)
        if self.strict and ("draws" in record or "copied" in record):
            return False
        if not record and not self._keyed.caches:
            return not self._keyed.repeated
        return not any(self._replay.objections(record))

    def why_not(self, record: Record | None) -> list[Change]:
        if record is None and not self.accepts(None):
            cause = "its entry is from a release that did not keep what a call changes"
            return [Change(self.name, "content", cause)]
        found = self._replay.objections(record or {})
        return [Change(join(self.name, name), "value", cause) for name, cause in found]

    def resolve(self, reference: Any) -> Any:
        """An unpickler's `persistent_load`."""
        return self._replay.resolve(reference)

    def result_of(self, value: Any, record: Record | None) -> Any:
        return value[0] if record and record.get("writes") else value

    def unpack(self, value: Any, record: Record | None) -> Any:
        """Apply an entry's writes, and return its result."""
        if not record:
            return value
        if record.get("writes"):
            if self._is_overtaken():
                raise Overtaken
            survey = self._keyed.survey
            held = [*(variable for _, _, variable in survey.held), *survey.blind]
            with Interval(lambda: [*survey.nodes_of, *(variable.ident for variable in held)]):
                self._replay.apply(value[1])
                Interval.writes_so_far += 1
        caveats.give(self.name, self._function, record)
        return self.result_of(value, record)

    @once
    def _replay(self) -> Replay:
        return Replay(self._keyed, self._blind)

    def _blind(self) -> list[Variable]:
        ignored = self._ignores.variables if self._ignores else ()
        found = self._keyed.survey.blind
        return [v for v in found if v.where == "attr" or v.name not in ignored]

    def _is_overtaken(self) -> bool:
        if Interval.writes_so_far == self._writes_before or not self.writes_state:
            return False
        return self._keyed.again().root.digest != self.graph.root.digest

    def _refusal(self, cause: str, name: str) -> str:
        message = f"not storing the result of {self.name}: {cause}"
        if not name:
            return message
        return f'{message}. If neither results nor later code depend on it, add ignore=["{name}"]'


def _call(slots: list[Slot], detail: None, scope: Scope) -> Node:
    defaults = {n: slot.default for n, slot in enumerate(slots) if slot.default}
    values, labels = [slot.value for slot in slots], [slot.label for slot in slots]
    return Node(kinds.CALL, values, labels=labels, variables=defaults)


def _digest_of(part: Any) -> bytes:
    if type(part) is Node:
        return part.digest
    node = Node(kinds.TOP, [part], labels=[""])
    KeyPickler.digest_node(node)
    return node.own


def _content_of(node: Node) -> int | None:
    labels = node.labels
    if labels and not node.keyed and CONTENT in labels:
        return list(labels).index(CONTENT)
    return None


def _blank_content(node: Node, subject: Any) -> None:
    if (position := _content_of(node)) is not None:
        node.values[position] = "any content"
