"""An entry's record of state: made from a run, checked before a hit, and applied by it.

docs/formats.md describes the record.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.node import Node
from ..report import Refusal
from ..rules.generators import handle_of
from ..rules.reading import ABSENT, instance_dict
from . import containers, draws
from .anchors import Anchors, Path, found_in
from .keyed import KeyedState
from .outcome import Outcome, name_of, refusal_about
from .overlooked import digest_now
from .survey import nodes_below
from .variables import HOLDERS, Variable, attribute, variables
from .writes import Assignment

_MOST_NAMED = 100
StateRecord = dict[str, Any]


class Packed(NamedTuple):
    value: Any
    record: StateRecord
    reference: Callable[[Any], Any] | None  # a pickler's persistent_id
    culprit: Callable[[], Refusal | None]  # if a write cannot be pickled


class Replay:
    def __init__(self, keyed: KeyedState, blind: Callable[[], list[Variable]]) -> None:
        self._keyed, self._survey, self._blind = keyed, keyed.survey, blind
        self._anchors = Anchors(keyed.survey, keyed.closed_ways())

    def pack(self, result: Any, outcome: Outcome) -> Packed:
        writes = outcome.writes
        record: StateRecord = {}
        wanted = self._anchors.candidates(writes.nested())
        if writes.uncovered:
            record["copied"] = self._copied_arguments(result, outcome, wanted)
        steps: list[tuple[Any, ...]] = []
        names: list[tuple[str, str]] = []  # for each step: its variable, also as `ignore=` takes it
        anchored: list[Node] = []
        for variable, node, value in sorted(writes.assignments.values(), key=_as_assigned):
            where = self._locate(variable, node)
            steps.append(("delete", where, None) if value is ABSENT else ("assign", where, value))
            names.append((variable.name, self._survey.spelled(variable)))
            if node and node.kind in HOLDERS:
                anchored.append(node)
        for edit in writes.edits.values():
            wanted.setdefault(id(edit.target), (edit.node, -1))
            steps.append((edit.action, edit.target, edit.value))
            names.append(name_of(edit, self._survey) if len(names) < _MOST_NAMED else names[-1])
        if outcome.moved:
            states, unseeded = draws.judge(outcome.moved, self._survey)
            if states:
                steps.append(("seed", None, states))
            if unseeded:
                record["draws"] = unseeded
        if unsure := set(outcome.draws.maybe_seeded_again(self._survey)) - set(outcome.moved):
            record["generators"] = {name: draws.digest_of(name) for name in sorted(unsure)}
        if self._keyed.repeated:
            record["repeats"] = self._keyed.repeated
        value = (result, steps) if steps else result
        references = self._references(found_in(value, wanted) if wanted else set(), wanted, steps)
        anchored += [wanted[ident][0] for ident in references]
        if anchored:
            paths = sorted({tuple(self._path(node)) for node in anchored})
            record["objects"] = list(map(list, paths))
            record["sharing"] = self._anchors.sharing(anchored)
        if steps:
            record["writes"] = True
        if writes.unassigned:
            record["assumes"] = [[*self._locate(v, None), _digest(v)] for v in writes.unassigned]
        if self._keyed.found_in_caches:
            record["caches"] = self._keyed.found_in_caches

        def reference(obj: Any) -> Any:
            return references.get(id(obj))

        def culprit() -> Refusal | None:
            for (name, spelled), step in zip(names, steps, strict=False):
                if error := _pickling_error(step, reference):
                    return refusal_about(
                        f"what it leaves in {name} cannot be pickled ({error})", spelled
                    )
            return None

        return Packed(value, record, reference if references else None, culprit)

    def _copied_arguments(self, result: Any, outcome: Outcome, wanted: dict[int, Any]) -> list[str]:
        """The arguments that changed in a way that cannot be repeated, and that are returned."""
        root, subjects, writes = self._survey.graph.root, self._survey.subjects, outcome.writes
        slots = {found.slot: found for found in reversed(writes.uncovered)}
        for slot, found in slots.items():
            argument = subjects.get(root.values[slot]) if slot > 0 else None
            if argument is None or not found_in(result, {id(argument): None}):
                path = found.path or "its state"
                cause = f"{path} changed while it ran, in a way that a hit could not repeat"
                raise refusal_about(cause, found.name)
        for slot in slots:
            writes.leave_out(root.values[slot])
            below = set(nodes_below([root.values[slot]]))
            for ident, (node, _) in list(wanted.items()):
                if node in below and node.kind not in (kinds.CLASS, kinds.FUNCTION):
                    del wanted[ident]
        return sorted(root.label(slot) for slot in slots)

    def _references(
        self, found: set[int], wanted: dict[int, tuple[Node, int]], steps: list[tuple[Any, ...]]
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
        return [variable for variable in self._blind() if variable.name == name]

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
        if record.get("repeats", []) != self._keyed.repeated:
            for name in sorted({*record.get("repeats", ()), *self._keyed.repeated}):
                yield name, "other code relies on it in only one of the two calls"
            return
        for name, digest in record.get("generators", {}).items():
            if draws.digest_of(name) != digest:
                yield "", f"it may seed the global generator of {name}, which is in another state"
        for name, number, digest in record.get("assumes", ()):
            found = self._named(name)[number : number + 1]
            if not found or _digest(found[0]) != digest:
                yield name, "the call may assign it, and it holds another value"
        if "objects" in record:
            nodes = list(map(self._anchors.node_at, record["objects"]))
            known = all(node in self._survey.subjects for node in nodes)
            if not known or self._anchors.sharing(nodes) != record["sharing"]:
                yield "", "an object that it changes or returns is shared in another way"

    def resolve(self, reference: tuple[int, ...]) -> Any:
        *path, place = reference
        node = self._anchors.node_at(path)
        return self._survey.subjects[node] if place < 0 else self._anchors.nested_in(node)[place]

    def apply(self, steps: list[tuple[str, Any, Any]]) -> None:
        # Find every variable before any of them changes.
        targets = [
            self._variable(*where) if action in ("assign", "delete") else where
            for action, where, _ in steps
        ]
        for target, (action, _, value) in zip(targets, steps, strict=True):
            if action in ("assign", "delete"):
                target.set(ABSENT if action == "delete" else value)
            elif action == "seed":
                draws.restore(value)
            elif action == "advance" and (handle := handle_of(type(target))):
                handle.set(target, value)
            else:
                containers.apply(target, action, value)


def _as_assigned(assignment: Assignment) -> int:
    """New attributes are set in the order in which the call set them."""
    variable = assignment.variable
    names = list(instance_dict(variable.holder)) if variable.where == "attr" else []
    return names.index(variable.name) if variable.name in names else -1


def _digest(variable: Variable) -> str:
    value = variable.get()
    return "" if value is ABSENT else digest_now(value).hex()


class _Sink:
    def write(self, data: Any) -> None:
        pass


def _pickling_error(value: Any, reference: Callable[[Any], Any]) -> Exception | None:
    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            return reference(obj)

    try:
        Pickler(_Sink(), 5).dump(value)
    except Exception as error:
        return error
    return None
