"""Sparse matrices and arrays, by their stored entries in canonical order."""

from __future__ import annotations

import copy
from typing import Any

from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..instances import described
from ..reading import reader, state_of
from .numpy import array_node, integers

_STORAGE = {name: reader(name) for name in ("data", "indices", "indptr", "coords")}
_STORAGE["nnz"] = lambda matrix: matrix.nnz


@rule("scipy._spbase")
def sparse(matrix: Any, scope: Scope) -> Node:
    compressed = matrix.format in ("csr", "csc", "bsr")
    # Asking whether it is canonical stores the answer, so ask a twin that shares the arrays.
    twin = copy.copy(matrix) if compressed or matrix.format == "coo" else matrix.tocoo(copy=True)
    if not twin.has_canonical_format:
        twin = twin.copy()
        twin.sum_duplicates()
    stored = twin.indptr[-1] if compressed else len(twin.data)
    places = [twin.indptr, twin.indices[:stored]] if compressed else twin.coords
    cls = type(matrix)
    parts = {
        "class": cls.__name__ if library_of_class(cls) else described(matrix, state_of(matrix)),
        ".shape": str(tuple(map(int, matrix.shape))),
        "positions": [integers(indices) for indices in places],
        "values": array_node(twin.data[:stored]),
    }
    return labelled("sparse", parts, public=frozenset({"class", ".shape"}), hides=_STORAGE)
