"""A call's graph, with the variables that are proved harmless keyed as they were first found."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable
from types import FunctionType
from typing import Any

from xxhash import xxh3_64_hexdigest

from ..bytecode.fills import Fill
from ..bytecode.shapes import stores_anything
from ..hashing import kinds
from ..hashing.errors import UnhashableError
from ..hashing.graph import Graph, build
from ..hashing.node import Editor, Node
from ..hashing.parts import Part
from ..report import Refusal
from ..rules.code.attributes import LRU
from ..rules.files import CONTENT
from ..rules.generators import moves_when_used
from ..tables import once
from . import chance, filling, lru
from .additions import Additions
from .assigning import Assigning
from .basis import same_basis
from .kept import Kept
from .overlap import ordinary_around
from .overlooked import FirstCounts, Overlooked, Substitution, table
from .proofs import Kind, Proof, Prover
from .secrets import Secrets
from .survey import Ident, Survey, nodes_below
from .variables import Variable

_FIXED = frozenset({kinds.CALL, kinds.CODE, kinds.TUPLE, kinds.STR, kinds.BYTES})
WITH_FILES = frozenset({CONTENT})

# The first keys of the steps whose units are being tracked.
stepping: list[KeyedState] = []


class UnreadableLoad(UnhashableError):
    """A memo or a lazy load that must count as it is holds something that cannot be read.

    Whether it must depends on which earlier calls were hits, so a cached call runs all the same.
    """

    variable = ""

    @property
    def refusal(self) -> Refusal:
        return Refusal(
            f"{self.variable} cannot be read ({self.type}), and was filled or changed after the "
            "call that loads it, or by other code"
        )


class KeyedState:
    def __init__(
        self,
        root: Any,
        name: str,
        function: Any,
        strict: bool,
        ignored: Collection[str] = (),
        first: Part | None = None,
    ) -> None:
        self._root, self.name, self.function, self._strict = root, name, function, strict
        self._ignored = ignored
        self.overlooked: dict[Ident, tuple[Variable, Overlooked]] = {}
        substitution, proofs = Substitution(), {}
        self.caches: list[tuple[Any, lru.Held, Node]] = []
        self.graph = self._build(root, substitution, WITH_FILES, first)
        # The variables that the same key may overlook elsewhere, and that a hit here must write.
        self.needed: list[str] = []
        self.is_stateless = _is_stateless(self.graph)
        if not self.is_stateless:
            proofs = self._proofs()
            if proofs or substitution.made:
                with table.lock:
                    self._overlook(proofs, substitution)
            for node, subject in self.graph.subjects.items():
                if type(subject) is LRU and node.kind != kinds.VIEW:
                    if held := lru.held_by(subject, self.survey):
                        self.caches.append((subject, held, node))
        if self.graph.errors:
            raise self._error()
        # Scalars are no state, so all calls that pass only those have one while the part holds.
        self.is_shared = (
            self.graph.part is not None
            and self.graph.root.children == [0]
            and not (proofs or self.needed or self.survey.blind)
        )

    def _error(self) -> UnhashableError:
        first = self.graph.errors[0]
        proofs = (proof for proof in self.prover.proofs() if proof.kind is not Kind.WRITE_ONLY)
        loads = {proof.variable.ident for proof in proofs}
        held = [(node.values[n], v) for node, n, v in self.survey.held if v.ident in loads]
        blamed = [variable for part, variable in held if _is_unreadable([part])]
        if not blamed or _is_unreadable([self.graph.root], [part for part, _ in held]):
            return first
        error = UnreadableLoad(first.reason, first.path, first.type, first.fix)
        error.variable = blamed[0].name
        return error

    @once
    def survey(self) -> Survey:
        return Survey(self.graph, self.function, self._ignored)

    @once
    def secrets(self) -> Secrets:
        return Secrets(self.survey)

    @once
    def additions(self) -> Additions:
        tallies = [v for v, found in self.overlooked.values() if found.kind is Kind.WRITE_ONLY]
        return Additions(self.survey, tallies, self._assigning)

    @once
    def blind(self) -> list[Variable]:
        """What the code assigns without reading, unless it is ignored."""
        return [v for v in self.survey.blind if v.where == "attr" or v.name not in self._ignored]

    @once
    def prover(self) -> Prover:
        return Prover(self.survey)

    def _build(
        self, root: Any, editor: Editor, revealed: frozenset[str], first: Part | None = None
    ) -> Graph:
        return build(
            root,
            ordered=True,
            name=self.name,
            revealed=revealed,
            lenient=True,
            editor=editor,
            first=first,
        )

    def _proofs(self) -> dict[Ident, Proof]:
        found = {proof.variable.ident: proof for proof in self.prover.proofs()}
        if not found:
            return found
        needed = {ident for ident, proof in found.items() if self._strict or proof.is_needed}
        needed |= found.keys() & ordinary_around()
        if steps := [step for step in list(stepping) if step.function is self.function]:
            # No unit keeps its additions to a count that has turned up since the step began.
            counts = {ident for ident, proof in found.items() if proof.kind is Kind.WRITE_ONLY}
            needed |= counts.difference(*(step.overlooked for step in steps))
        self.needed = sorted(name for _, name in needed)
        return {ident: proof for ident, proof in found.items() if ident not in needed}

    def _overlook(self, proofs: dict[Ident, Proof], substitution: Substitution) -> None:
        """Build again until exactly the proved variables are overlooked. Once is usually enough."""
        allowed = set(proofs)
        while True:
            self.overlooked = {}
            stands = [self._take(proofs[ident], substitution) for ident in allowed & proofs.keys()]
            if all(stands) and substitution.made.keys() <= self.overlooked.keys():
                return
            allowed = set(self.overlooked)
            substitution = Substitution(allowed)
            self.graph = self._build(self._root, substitution, self.graph.revealed)
            del self.survey, self.prover
            proofs = self._proofs()

    def _take(self, proof: Proof, substitution: Substitution) -> bool:
        """Overlook one variable, if possible. False if the graph has a wrong value for it."""
        variable = proof.variable
        was_substituted = variable.ident in substitution.made
        found = substitution.applies_to(variable)
        if found and not _rests_on(found, proof):
            table.forget(variable)
            found, stands = None, False
        else:
            stands = not found or was_substituted or not self._is_in_graph(variable.ident)
        if found is None and table.find(variable) is None:
            found = table.adopt(proof)
        if found:
            found.take_proof(proof)
            self.overlooked[variable.ident] = variable, found
        return stands

    def _is_in_graph(self, ident: Ident) -> bool:
        return any(variable.ident == ident for _, _, variable in self.survey.held)

    def again(self, root: Any = None, editor: Editor | None = None) -> Graph:
        """The graph as it is now, with the same variables overlooked. It need not be a key."""
        part = None if root is not None or editor or self.overlooked else self.graph.part
        if part and self.is_shared:
            if part.holds():
                return self.graph
            part = None
        substitution = Substitution(set(self.overlooked))

        def both(node: Node, subject: Any) -> None:
            substitution(node, subject)
            if editor:
                editor(node, subject)

        chosen = self._root if root is None else root
        edit = both if editor else substitution
        return self._build(chosen, edit, self.graph.revealed, part)

    def proofs_in(self, graph: Graph) -> dict[Ident, Proof]:
        """The proofs that hold in a later graph."""
        return {
            proof.variable.ident: proof
            for proof in Prover(Survey(graph, self.survey.called)).proofs()
        }

    @once
    def ordinary(self) -> set[Ident]:
        """The variables that count as they are."""
        return {variable.ident for _, _, variable in self.survey.held} - self.overlooked.keys()

    def first_counts(self) -> FirstCounts:
        """The write-only variables that would travel with their functions to a worker."""
        if not self.overlooked:
            return []
        found: FirstCounts = []
        for node, _, variable in self.survey.held:
            _, overlooked = self.overlooked.get(variable.ident, (None, None))
            if overlooked and overlooked.kind is Kind.WRITE_ONLY and node.kind == kinds.FUNCTION:
                if variable.where in ("global", "free"):
                    found.append((self.graph.subjects[node], variable.name, overlooked.first))
        return found

    def ways_to(self, of_kinds: Collection[Kind]) -> set[tuple[Node, int]]:
        """Where the graph holds overlooked variables."""
        idents = {ident for ident, (_, found) in self.overlooked.items() if found.kind in of_kinds}
        if not idents:
            return set()
        return {
            way for way, variable in self.survey.variable_at.items() if variable.ident in idents
        }

    def live(self, subject: Any) -> Any:
        """An object of the key, or the memo of which it is the first value."""
        for variable, found in self.overlooked.values():
            if found.first is subject and found.kind is Kind.MEMO:
                return variable.seen()
        return subject

    @once
    def values_in_caches(self) -> dict[lru.Held, dict[int, bytes]]:
        return {held: held.look(cache, node) for cache, held, node in self.caches}

    @once
    def found_in_caches(self) -> dict[str, str]:
        found = {self.cache_names[held]: values for held, values in self.values_in_caches.items()}
        return {
            name: xxh3_64_hexdigest(b"".join(sorted(set(found[name].values()))))
            for name in sorted(found)
            if found[name]
        }

    @once
    def cache_names(self) -> dict[lru.Held, str]:
        """Caches of one name are numbered in the order of the walk."""
        names: dict[lru.Held, str] = {}
        counts: collections.Counter[str] = collections.Counter()
        for cache, held, _ in self.caches:
            if held not in names:
                name = lru.name_of(cache)
                counts[name] += 1
                names[held] = name if counts[name] == 1 else f"{name} ({counts[name]})"
        return names

    @once
    def _makers(self) -> tuple[list[tuple[FunctionType, Fill]], list[Node]]:
        """What fills the memos, lazy loads and `lru_cache`s: statements, and whole functions."""
        whole = [node for _, _, node in self.caches]
        code = {code for _, found in self.overlooked.values() for code in found.code or ()}
        if not code:
            return [], whole
        fills = list(filling.fills_in(self.survey, code))
        getters = code - {fill.code for _, fill in fills}  # of `cached_property`s
        return fills, whole + [n for f, n in self.survey.functions.items() if f.__code__ in getters]

    @once
    def names_in_fills(self) -> set[chance.LibraryName]:
        """What is taken from libraries to make the values that are kept."""
        fills, whole = self._makers
        names = chance.names_below(whole, self.survey) if whole else set()
        return names.union(*(chance.names_in_fill(*fill, self.survey) for fill in fills))

    @once
    def inner_getters(self) -> list[Kept]:
        """Those of the classes that the values that are kept may have."""
        fills, whole = self._makers
        used = [part for fill in fills for part in filling.used_by(*fill, self.survey)]
        return list(filling.getters_below(whole + used, self.survey)) if whole or used else []

    @once
    def _assigning(self) -> Assigning:
        return Assigning(self.survey, set(self.overlooked))

    @property
    def assigned(self) -> list[Variable]:
        """The state that the code can assign, beyond what is overlooked."""
        return [] if self.is_stateless else self._assigning.variables

    def holds_a_generator(self) -> bool:
        subjects = self.graph.subjects.items()
        return any(moves_when_used(type(obj)) for node, obj in subjects if node.kind != kinds.INERT)


def _is_unreadable(roots: list[Any], without: Iterable[Any] = ()) -> bool:
    """An optional part that cannot be read has no address."""
    below = nodes_below(roots, (part for part in without if type(part) is Node))
    return any(node.kind == kinds.UNREADABLE and node.data is not None for node in below)


def _is_stateless(graph: Graph) -> bool:
    """Whether a key holds only fixed arguments, and code that captures and assigns nothing."""
    for node, subject in graph.subjects.items():
        if node.kind == kinds.FUNCTION:
            if len(node.values) > 1 or stores_anything(subject.__code__):
                return False
        elif node.kind not in _FIXED or (node.kind == kinds.TUPLE and node.bulk is not None):
            return False
    return True


def _rests_on(overlooked: Overlooked, proof: Proof) -> bool:
    """Whether all else that filled a variable is as it was."""
    if overlooked.kind is not proof.kind:
        return False
    if not overlooked.size() and not overlooked.running:
        return True
    return same_basis(overlooked.basis, proof.basis)
