"""One call: its key, and what a hit must do to stand in for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ..explain.result import Change
from ..hashing import kinds
from ..hashing.graph import Graph, build, with_root
from ..hashing.node import Deferred, Node, join, labelled
from ..hashing.pickler import KeyPickler
from ..hashing.scalars import SCALARS
from ..hashing.walk import Scope
from ..pickling import values
from ..report import Refusal
from ..rules.files import CONTENT
from ..state import caveats, chance, contributions, draws
from ..state.hints import refusal_about
from ..state.kept import Kept
from ..state.keyed import KeyedState
from ..state.outcome import Outcome
from ..state.overlap import Interval
from ..state.overlooked import FirstCounts
from ..state.proofs import Kind
from ..state.replay import Packed, Replay, Shared, StateRecord, StoredWrite
from ..state.reuse import Earlier
from ..state.survey import unwrapped
from ..state.variables import Variable
from ..tables import once
from .ignoring import Ignores

_MOST_NOTED = 100


class Slot(NamedTuple):
    """A part of a call's key. The function's has an empty label, and comes first."""

    label: str
    value: Any
    default: Variable | None = None  # if the value is a parameter's default


class Overtaken(Exception):
    """Other calls have changed the state since this call's key was made."""


class Call:
    is_step = False  # if so, a result that drew serves only where the generator starts as it did

    def __init__(
        self,
        name: str,
        slots: list[Slot],
        ignores: Ignores | None = None,
        strict: bool = False,
        earlier: Earlier | None = None,
    ) -> None:
        """With `strict`, nothing is overlooked: a hit repeats all that the call does.

        `earlier` is from calls with the same first slot.
        """
        self.name, self.slots, self.strict = name, slots, strict
        self.waivers = ignores.waivers if ignores else ()
        self._writes_before = Interval.writes_so_far
        self._function = unwrapped(slots[0].value)
        self.state, self.graph = self._keyed(ignores.names if ignores else (), earlier)
        self._outcome: Outcome | None = None
        self.key = self.graph.key
        if ignores:
            ignores.check(name)

    def _keyed(self, ignored: Collection[str], earlier: Earlier | None) -> tuple[KeyedState, Graph]:
        """The state's own graph may be another call's, which differs only in the root's scalars."""
        slots = self.slots
        if earlier and (state := earlier.state):
            if graph := with_root(state.graph, _call(slots), slots):
                return state, graph
        root, first = Deferred(_call, slots), earlier.part if earlier else None
        state = KeyedState(root, self.name, self._function, self.strict, ignored, first)
        return state, state.graph

    def part_digests(self) -> dict[str, str]:
        """A digest for each slot, by which to find a similar call without opening it."""
        return {
            slot.label: _digest_of(value)[:8].hex()
            for slot, value in zip(self.slots, self.graph.root.values, strict=True)
        }

    @property
    def found_in_caches(self) -> dict[str, str]:
        """What other code has left in its `lru_cache`s, which counts although it is in no key."""
        return self.state.found_in_caches

    @property
    def writes_state(self) -> bool:
        """Whether its code can assign state in its key, beyond what is overlooked."""
        return bool(self.state.assigned)

    @property
    def carriers(self) -> list[Kept]:
        """The memos, lazy loads and `lru_cache`s, which hand what one call read to the next."""
        if not (self.state.overlooked or self.state.caches):
            return []
        return [*self._keepers(), *self.state.inner_getters]

    def _keepers(self) -> list[Kept]:
        overlooked = [found for _, found in self.state.overlooked.values()]
        filled = [found for found in overlooked if found.kind is not Kind.WRITE_ONLY]
        return [*filled, *(held for _, held, _ in self.state.caches)]

    def first_counts(self) -> FirstCounts:
        return self.state.first_counts()

    def size_of(self, carrier: Kept) -> int | None:
        """Changes at once when a memo or a lazy load is filled. None if nothing does."""
        for variable, found in self.state.overlooked.values():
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
        graph = self.state.again(editor=_blank_content)
        return None if graph.errors else graph.key

    def running(self, is_link: bool = False) -> Outcome:
        """Run the function inside this context manager, and in a `Run` with its interval."""
        refusal = None
        if self._is_out_of_date() and self.writes_state and self._is_overtaken():
            refusal = Refusal("other calls changed its state while it waited to run")
        self._outcome = Outcome(self.state, refusal, self.is_step, is_link)
        return self._outcome

    @property
    def keeps_chance(self) -> bool:
        """Whether one run leaves a drawn value for later ones, which a hit would draw anew."""
        return chance.is_fresh(self.state.names_in_fills)

    def moved(self) -> bool:
        """Inside `running`: whether the state or a global generator has changed so far."""
        assert self._outcome
        return self.has_written() or bool(self._outcome.moved)

    def pack(self, result: Any, read: Iterable[str] = ()) -> Packed:
        """What to store. Raises `Refusal` if a hit could not stand in for this run.

        `read` names variables of the environment that it read, beyond those that its code spells.
        """
        outcome = self._outcome
        assert outcome
        if outcome.refusal:
            raise outcome.refusal
        outcome.moved = outcome.draws.unaccounted()
        if self.strict:
            self._refuse_what_stays_undone(outcome)
        if not outcome.moved and self._leaves_no_record(result, outcome):
            return Packed(result, outcome.draws.fields(), None, lambda: None)
        # The state may be shared with other calls, and so lack this one's arguments.
        named = [*read, *(value for value in self.graph.root.values if type(value) is str)]
        packed = self._replay.pack(result, outcome, named)
        packed.record.update(outcome.draws.fields())
        caveats.give(self.name, self._function, packed.record)
        return packed

    def _leaves_no_record(self, result: Any, outcome: Outcome) -> bool:
        """A shared state assumes nothing beside its key, and a scalar holds none of its objects."""
        state = self.state
        if state.is_stateless:
            return True
        is_quiet = state.is_shared and type(result) in SCALARS and not outcome.wrote
        return is_quiet and not outcome.draws.maybe_seeded_again(state.survey)

    def _refuse_what_stays_undone(self, outcome: Outcome) -> None:
        # The library's own cache gives such a step one result, whatever the seed.
        if drawn := outcome.draws.drawn():
            raise Refusal(f"it draws from the global generator of {drawn[0]}")
        if not self.state.is_stateless and outcome.writes.uncovered:
            changes = outcome.writes.uncovered
            cause = f"it changes {changes[0].path} in place"
            raise refusal_about(cause, (change.name for change in changes), self.state.survey)

    # These four serve a link of a step's chain, whose units keep their own additions and draws.

    def has_written(self) -> bool:
        """Inside `running`: look at the state, and say whether it has changed so far."""
        assert self._outcome
        self._outcome.look()
        return self._outcome.wrote

    def written(self) -> list[str]:
        """The variables that were seen to change, or else those that the code can assign."""
        outcome, keyed = self._outcome, self.state
        names: list[str] = []
        if outcome and outcome.wrote and not keyed.is_stateless:
            writes, known_as = outcome.writes, keyed.survey.known_as
            names += (known_as(found.variable) for found in writes.assignments.values())
            names += map(known_as, dict.fromkeys(edit.node for edit in writes.edits.values()))
            names += (found.name or found.path for found in writes.uncovered)
            names += (f"the lru_cache of {keyed.cache_names[held]}" for held in outcome.in_caches)
        names = names or [keyed.survey.known_as(variable) for variable in keyed.assigned]
        return list(dict.fromkeys(filter(None, names))) or ["its state"]

    def pack_writes(self, shared: Shared, read: Iterable[str] = ()) -> tuple[StateRecord, bytes]:
        """After `has_written`: the writes, without additions or draws. Raises `Refusal`."""
        assert self._outcome
        if self._outcome.refusal:
            raise self._outcome.refusal
        packed = self._replay.pack(None, self._outcome, read, shared)
        try:
            return packed.record, values.dumps(packed.value, packed.reference)
        except Exception as error:
            raise packed.culprit() or Refusal(f"its state cannot be pickled ({error})") from None

    def repeat_writes(
        self, record: StateRecord, writes: bytes, item_at: Callable[[list[Any]], Any]
    ) -> dict[int, Any]:
        """For a record against which there are no `objections`. Gives the results that it holds."""
        value = values.loads(writes, lambda to: (item_at if type(to) is list else self.resolve)(to))
        if record.get("writes"):
            self._apply(value[1])
        return self.result_of(value, record) or {}

    def key_with(self, label: str, value: Any) -> str:
        """The key with another value in one slot. The other slots are not read again."""
        parts = dict(zip((slot.label for slot in self.slots), self.graph.root.values, strict=True))
        return build(labelled(kinds.CALL, parts | {label: value}), ordered=True).key

    def was_stored(self, withdraw: Callable[[], Any]) -> None:
        """Only a later call can show that this one changed what it loaded. Its entry then goes."""
        for keeper in self._keepers():
            if len(keeper.withdrawals) < _MOST_NOTED:
                keeper.withdrawals.append(withdraw)

    @property
    def may_change_state(self) -> bool:
        """Whether an entry from before records of state could lack something."""
        keyed = self.state
        return bool(keyed.assigned or keyed.holds_a_generator() or keyed.found_in_caches)

    def objections(self, record: StateRecord) -> Iterator[Change]:
        """Why an entry with this record of state does not fit the call."""
        if record or self.state.caches or self.state.needed:
            for name, cause in self._replay.objections(record):
                yield Change(join(self.name, name), "value", cause)
        for cause in draws.objections(record, self.is_step):
            yield Change(self.name, "value", cause)
        if self.strict and ("draws" in record or "copied" in record):
            yield Change(self.name, "content", "its state differs")

    def resolve(self, reference: Any) -> Any:
        """An unpickler's `persistent_load`."""
        return self._replay.resolve(reference)

    def result_of(self, value: Any, record: StateRecord | None) -> Any:
        return value[0] if record and record.get("writes") else value

    def unpack(self, value: Any, record: StateRecord | None) -> Any:
        """Apply an entry's writes, and return its result."""
        if record and record.get("writes"):
            self._apply(value[1])
        if self.state.overlooked and (not record or "adds" not in record or "short" in record):
            if names := self.state.additions.repeated:
                contributions.note_shortfall()
                caveats.warn_of_shortfall(self.name, self._function, names)
        if record:
            draws.repeat(record)
            caveats.give(self.name, self._function, record)
        return self.result_of(value, record)

    def _apply(self, steps: list[StoredWrite]) -> None:
        if all(action == "add" for action, _, _ in steps):  # no key sees these
            self._replay.apply(steps)
            return
        if self._is_out_of_date() and self._is_overtaken():
            raise Overtaken
        survey = self.state.survey
        with Interval(lambda: [*survey.nodes_of, *survey.known]):
            self._replay.apply(steps)
            Interval.writes_so_far += 1

    @once
    def _replay(self) -> Replay:
        return Replay(self.state)

    def _is_out_of_date(self) -> bool:
        """Whether any call has written anything since this one's key was made."""
        return Interval.writes_so_far != self._writes_before

    def _is_overtaken(self) -> bool:
        return self.state.again().root.digest != self.state.graph.root.digest


def _call(slots: list[Slot], detail: None = None, scope: Scope | None = None) -> Node:
    defaults = {n: slot.default for n, slot in enumerate(slots) if slot.default}
    parts, labels = [slot.value for slot in slots], [slot.label for slot in slots]
    return Node(kinds.CALL, parts, labels=labels, variables=defaults)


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
