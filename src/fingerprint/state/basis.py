"""All else that fills a memo or a lazy load. It is overlooked only while that stays the same."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from ..bytecode.fills import Fill
from ..hashing import kinds
from ..hashing.node import Node
from ..hashing.scalars import encode
from .survey import Survey
from .variables import Variable, variables

# Digests by name. Two functions may each know a part of it.
Basis = dict[Any, Any]


def of_fills(variable: Variable, fills: list[tuple[FunctionType, Fill]], survey: Survey) -> Basis:
    basis: Basis = {}
    for function, fill in fills:
        basis[fill.key if fill.fixed_key else None] = fill.text
        node = survey.functions[function]
        for position, found in variables(node, survey.subjects[node]):
            if found.place in fill.reads or node.kind == kinds.CAPTURED_DATA:
                basis[found.place] = _token(node.values[position])
        if fill.uses_owner:
            basis |= of_attributes(variable, {place.name for place in fill.reads}, survey)
    return basis


def of_attributes(variable: Variable, names: set[str], survey: Survey) -> Basis:
    """The attributes of a variable's object that a fill can read, through methods too."""
    while True:
        methods = [function for function in survey.functions if function.__name__ in names]
        read = {p.name for f in methods for p in survey.shapes[f].touched if p.where == "attr"}
        if read <= names:
            break
        names = names | read
    for method in methods:
        names = names - {method.__name__}
    basis: Basis = {method.__qualname__: survey.functions[method].digest for method in methods}
    for node in survey.nodes_of.get(id(variable.holder), ()):
        parts = dict(zip(node.labels or (), map(_token, node.values), strict=False))
        if node.kind != kinds.VIEW:  # the fill may hand the object on
            basis["all attributes"] = parts
        for name in names - {variable.name}:
            basis[f".{name}"] = basis.get(f".{name}") or parts.get(f".{name}")
    return basis


def same_basis(first: Basis, second: Basis) -> bool:
    return all(first[name] == second[name] for name in first.keys() & second.keys())


def _token(part: Any) -> bytes:
    return part.digest if type(part) is Node else encode(part)
