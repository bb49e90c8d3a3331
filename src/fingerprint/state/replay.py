"""An entry's record of state: made from a run, checked before a hit, and applied by it.

docs/formats.md describes the record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import partial
from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.node import Node
from ..report import Refusal
from ..rules.generators import handle_of
from ..rules.reading import ABSENT, instance_dict
from . import containers, draws, memory_files, natives, totals
from .anchors import Anchors, Path, found_in, own_objects
from .digests import digest_now
from .hints import refusal_about
from .keyed import KeyedState, stepping
from .outcome import Outcome
from .proofs import Kind
from .secrets import pickled
from .survey import nodes_below
from .variables import HOLDERS, Variable, attribute, variables
from .writes import Assignment

_MOST_TRIED = 1000  # writes, in the search for those that cannot be stored
_CODE_KINDS = (kinds.CLASS, kinds.FUNCTION)
StateRecord = dict[str, Any]
StoredWrite = tuple[str, Any, Any]  # an action, its target and a value
Fault = tuple[str, str]  # a cause, and the variable as `ignore=` takes it


class Packed(NamedTuple):
    value: Any
    record: StateRecord
    reference: Callable[[Any], Any] | None  # a pickler's persistent_id
    culprit: Callable[[], Refusal | None]  # if a write cannot be pickled


class Shared(NamedTuple):
    """The objects that a link's units share with their caller, and that the state may hold too."""

    items: Mapping[int, list[Any]] = {}  # by id, a reference
    results: Mapping[int, Any] = {}  # by the unit's place in the link
    edited: Set[int] = frozenset()  # of the items. A hit edits them only after the link's writes


_NOTHING_SHARED = Shared()


class _Write(NamedTuple):
    step: StoredWrite
    names: Callable[[], tuple[str, str]]  # its variable, also as `ignore=` takes it

    def name(self) -> str:
        return self.names()[0]


class Replay:
    def __init__(self, keyed: KeyedState) -> None:
        self._keyed, self._survey = keyed, keyed.survey
        self._anchors = Anchors(keyed.survey, keyed.ways_to([Kind.WRITE_ONLY]))

    def pack(
        self, result: Any, outcome: Outcome, read: Iterable[str], link: Shared | None = None
    ) -> Packed:
        """A link leaves additions and global draws to its units. `read` is from the environment."""
        record, is_link = self._assumptions(outcome), link is not None
        items, results, edited = link or _NOTHING_SHARED
        wanted = self._anchors.candidates(outcome.writes.nested())
        copied, stuck = self._copied_arguments(result, outcome, wanted)
        for edit in outcome.writes.edits.values():
            wanted.setdefault(id(edit.target), (edit.node, -1))
        additions = [] if is_link else self._additions(outcome, record)
        if is_link and (covered := self._covered(outcome)):
            record["covers"] = covered
        writes = [*self._writes(outcome), *additions]
        steps = [write.step for write in writes]
        if not is_link:
            steps += self._draws(outcome, record)
        if results and (result := _held_by_the_state(results, steps, wanted, items)):
            record["results"] = True
        value = (result, steps) if steps else result
        found = found_in(value, wanted, items) if wanted or items else set()
        references = self._references(found & wanted.keys(), wanted, steps)
        holders = (each.node for each in outcome.writes.assignments.values())
        anchored = [node for node in holders if node and node.kind in HOLDERS]
        anchored += [wanted[ident][0] for ident in references]
        if anchored:
            paths = sorted({tuple(self._path(node)) for node in anchored})
            record["objects"] = list(map(list, paths))
            record["sharing"] = self._anchors.sharing(anchored)
        if steps:
            record["writes"] = True
        if copied:
            record["copied"] = copied
        references |= {ident: items[ident] for ident in found - wanted.keys()}
        if found & edited and found_in(steps, wanted, items) & edited:
            raise Refusal("it edits an item and keeps it")
        if additions:
            references |= self._keyed.secrets.references([write.step[2] for write in additions])

        def reference(obj: Any) -> Any:
            return references.get(id(obj))

        secrets = self._keyed.secrets.environment(read) if writes else {}

        def culprit() -> Refusal | None:
            faults = [*stuck, *_faults(writes, reference, secrets)]
            names = (name for _, name in faults)
            return refusal_about(faults[0][0], names, self._survey) if faults else None

        if (stuck or secrets) and (refusal := culprit()):
            raise refusal
        return Packed(value, record, reference if references else None, culprit)

    def _assumptions(self, outcome: Outcome) -> StateRecord:
        """What the call has found, beside its key."""
        unassigned = outcome.writes.unassigned
        record = {
            "repeats": self._keyed.needed,
            "assumes": [[*self._locate(v, None), _digest(v)] for v in unassigned],
            "caches": self._keyed.found_in_caches,
            "resets": [
                name
                for name, variable in self._keyed.additions.by_name.items()
                if variable.ident in outcome.writes.assignments
            ],
        }
        return {field: value for field, value in record.items() if value}

    def _writes(self, outcome: Outcome) -> Iterator[_Write]:
        survey, writes = self._survey, outcome.writes
        for variable, node, value, in_place in sorted(
            writes.assignments.values(), key=_as_assigned
        ):
            where = self._locate(variable, node)
            step: StoredWrite = ("assign", where, value)
            if in_place:
                step = "refill", where, containers.content(value)
            elif value is ABSENT:
                step = "delete", where, None
            yield _Write(step, partial(survey.names_of, variable))
        for node, target, action, value in writes.edits.values():
            yield _Write((action, target, value), partial(survey.names_above, node))
        for held, changes in outcome.in_caches.items():
            name = self._keyed.cache_names[held]
            for change in changes:
                yield _Write(("restore", name, tuple(change)), partial(_only_named, name))

    def _covered(self, outcome: Outcome) -> list[str]:
        """The counts and lists of a link's step that it writes, so that its units must not add."""
        steps = (step for step in list(stepping) if step.function is self._keyed.function)
        return sorted(
            {name for step in steps for name in step.additions.written_by(outcome.writes)}
        )

    def _additions(self, outcome: Outcome, record: StateRecord) -> list[_Write]:
        additions = self._keyed.additions
        if outcome.contribution is None:
            return []
        written = additions.written_by(outcome.writes)
        made = [pair for pair in additions.made(outcome.contribution) if pair[0] not in written]
        if inexact := [name for name, amount in made if amount is None]:
            raise additions.inexact(inexact[0])
        record["adds"] = sorted(name for name, _ in made)
        if outcome.contribution.is_short:
            record["short"] = True
        return [
            _Write(("add", name, amount), partial(self._survey.names_of, additions.by_name[name]))
            for name, amount in made
        ]

    def _draws(self, outcome: Outcome, record: StateRecord) -> list[StoredWrite]:
        states, unseeded = draws.judge(outcome.moved, self._survey) if outcome.moved else ({}, [])
        if unseeded:
            record["draws"] = unseeded
        if unsure := set(outcome.draws.maybe_seeded_again(self._survey)) - set(outcome.moved):
            record["generators"] = {name: draws.digest_of(name) for name in sorted(unsure)}
        return [("seed", None, states)] if states else []

    def _copied_arguments(
        self, result: Any, outcome: Outcome, wanted: dict[int, Any]
    ) -> tuple[list[str], list[Fault]]:
        """Of the changes that cannot be repeated: the returned arguments, and the rest."""
        root, subjects, writes = self._survey.graph.root, self._survey.subjects, outcome.writes
        slots = set()
        for slot in {found.slot for found in writes.uncovered if found.slot > 0}:
            argument = subjects.get(root.values[slot])
            if argument is not None and found_in(result, {id(argument): None}):
                slots.add(slot)
                writes.leave_out(root.values[slot])
                below = set(nodes_below([root.values[slot]]))
                for ident, (node, _) in list(wanted.items()):
                    if node in below and node.kind not in _CODE_KINDS:
                        del wanted[ident]
        how = "changed while it ran, in a way that a hit could not repeat"
        rest = (found for found in writes.uncovered if found.slot not in slots)
        stuck = [(f"{found.path or 'its state'} {how}", found.name) for found in rest]
        return sorted(root.label(slot) for slot in slots), stuck

    def _references(
        self, found: set[int], wanted: dict[int, tuple[Node, int]], steps: list[StoredWrite]
    ) -> dict[int, Any]:
        references = {}
        paths: dict[Node, Path | None] = {}
        for ident in found:
            node, place = wanted[ident]
            if node not in paths:
                paths[node] = self._anchors.path_to(node)
            if (path := paths[node]) is not None:
                references[ident] = *path, place
        lost = dict.fromkeys(found - references.keys())
        if lost and found_in(steps, lost | references) & lost.keys():
            raise Refusal("it changes or keeps a member of a set, which a hit could not find")
        return references

    def _path(self, node: Node) -> Path:
        path = self._anchors.path_to(node)
        if path is None:
            raise Refusal("it changes a member of a set, which a hit could not find")
        return path

    def _locate(self, variable: Variable, node: Node | None) -> tuple[Any, Any]:
        """A path, and a position or an attribute. For a variable in no key, a name and a number."""
        if node is None:
            namesakes = [other.ident for other in self._named(variable.name)]
            return variable.name, namesakes.index(variable.ident)
        path = self._path(node)
        node = self._anchors.node_at(path)
        subject = self._survey.subjects[node]
        if node.kind in HOLDERS and attribute(subject, variable.name).ident == variable.ident:
            return path, variable.name
        found = variables(node, subject)
        return path, next(position for position, other in found if other.ident == variable.ident)

    def _named(self, name: str) -> list[Variable]:
        return [variable for variable in self._keyed.blind if variable.name == name]

    def _variable(self, first: Any, second: Any) -> Variable:
        """The reverse of `_locate`."""
        if type(first) is str:
            return self._named(first)[int(second)]
        node = self._anchors.node_at(first)
        subject = self._survey.subjects[node]
        if type(second) is str:
            return attribute(subject, second)
        return dict(variables(node, subject))[second]

    def objections(self, record: StateRecord) -> Iterator[tuple[str, str]]:
        """Names, and what about them keeps an entry from standing in for this call."""
        caches_then, caches_now = record.get("caches", {}), self._keyed.found_in_caches
        if caches_then != caches_now:
            for name in sorted(caches_then.keys() | caches_now.keys()):
                yield name, "its lru_cache holds other values"
        if record.get("repeats", []) != self._keyed.needed:
            for name in sorted({*record.get("repeats", ()), *self._keyed.needed}):
                yield name, "other code relies on it in only one of the two calls"
            return
        for name, digest in record.get("generators", {}).items():
            if draws.digest_of(name) != digest:
                yield "", f"it may seed the global generator of {name}, which is in another state"
        for name, number, digest in record.get("assumes", ()):
            found = self._named(name)[number : number + 1]
            if not found or _digest(found[0]) != digest:
                yield name, "the call may assign it, and it holds another value"
        for name in record.get("adds", ()):
            if name not in self._keyed.additions.by_name:
                yield name, "it is no longer a count or a list that is only added to"
        for name in record.get("resets", ()):
            count = self._keyed.additions.by_name.get(name)
            if count and not self._is_as_keyed(count):
                yield name, "the call assigns it, and it has been added to"
        if "objects" in record:
            nodes = list(map(self._anchors.node_at, record["objects"]))
            known = all(node in self._survey.subjects for node in nodes)
            if not known or not self._is_shared_so(nodes, record["sharing"]):
                yield "", "an object that it changes or returns is shared in another way"

    def _is_as_keyed(self, count: Variable) -> bool:
        _, found = self._keyed.overlooked.get(count.ident, (None, None))
        return not found or digest_now(totals.plain(count.seen())) == digest_now(found.first)

    def _is_shared_so(self, nodes: list[Node], digest: str) -> bool:
        """Release 0.2 did not count the ways through a memo."""
        if self._anchors.sharing(nodes) == digest:
            return True
        return Anchors(self._survey, self._keyed.ways_to(list(Kind))).sharing(nodes) == digest

    def resolve(self, reference: tuple[int, ...] | str) -> Any:
        if isinstance(reference, str):
            return self._keyed.secrets.resolve(reference)
        *path, place = reference
        node = self._anchors.node_at(path)
        if place < 0:
            return self._keyed.live(self._survey.subjects[node])
        return self._anchors.nested_in(node)[place]

    def apply(self, steps: list[StoredWrite]) -> None:
        # Find every variable before any of them changes.
        targets: list[Any] = [
            self._variable(*where) if action in ("assign", "delete", "refill") else where
            for action, where, _ in steps
        ]
        for target, (action, _, value) in zip(targets, steps, strict=True):
            if action in ("assign", "delete"):
                target.set(ABSENT if action == "delete" else value)
            elif action == "refill":
                containers.apply(target.seen(), "replace", value)
            elif action == "add":
                self._keyed.additions.repeat(target, value)
            elif action == "restore":
                self._restore(target, *value)
            elif action == "seek":
                memory_files.apply(target, value)
            elif action in ("skip", "overwrite"):
                natives.apply(target, action, value)
            elif action == "seed":
                draws.restore(value)
            elif action == "advance" and (handle := handle_of(type(target))):
                handle.set(target, value)
            else:
                containers.apply(target, action, value)

    def _restore(self, name: str, *change: Any) -> None:
        cache, held, _ = next(
            c for c in self._keyed.caches if self._keyed.cache_names[c[1]] == name
        )
        held.restore(cache, *change)


def _held_by_the_state(
    results: Mapping[int, Any],
    steps: list[StoredWrite],
    of_key: dict[int, tuple[Node, int]],
    items: Mapping[int, Any],
) -> dict[int, Any]:
    """Such a result is stored with the writes, so that later units change it as they would."""
    held = own_objects(steps, of_key, items)
    held.update(i for i, (node, _) in of_key.items() if node.kind not in _CODE_KINDS)
    return {n: each for n, each in results.items() if found_in(each, held, items) & held}


def _only_named(name: str) -> tuple[str, str]:
    return f"the lru_cache of {name}", ""


def _as_assigned(assignment: Assignment) -> int:
    """New attributes are set in the order in which the call set them."""
    variable = assignment.variable
    names = list(instance_dict(variable.holder)) if variable.where == "attr" else []
    return names.index(variable.name) if variable.name in names else -1


def _digest(variable: Variable) -> str:
    value = variable.get()
    return "" if value is ABSENT else digest_now(value).hex()


def _faults(
    writes: list[_Write], reference: Callable[[Any], Any], secrets: dict[str, bytes]
) -> Iterator[Fault]:
    """The writes that cannot be pickled, or that hold a value from the environment."""
    for write in writes if secrets else writes[:_MOST_TRIED]:
        try:
            pickled(write.step, reference, secrets, write.name)
        except Refusal as refusal:
            yield refusal.cause, write.names()[1]
