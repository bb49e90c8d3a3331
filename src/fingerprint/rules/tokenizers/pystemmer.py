"""PyStemmer, which snowballstemmer also hands out where it is installed."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_module
from ..instances import described, instance
from ..reading import state_of
from ..structures import INT, POINTER, Fields

_DECLARATION = [(POINTER, "native cache counter"), (INT, "max_cache_size")]
_FUNCTIONS = 3  # libstemmer's structure starts with those that create, close and stem


@rule("Stemmer.Stemmer")
def stemmer(value: Any, scope: Scope) -> Any:
    """It does not keep the name of its algorithm, so that is found by its C functions."""
    if not library_of_module("Stemmer"):  # the project has a module of that name
        return instance(value, scope)
    node = described(value, state_of(value))
    node.add("algorithm", _algorithms()[_functions(value)])
    return node


@functools.cache
def _algorithms() -> dict[bytes, str]:
    library = sys.modules["Stemmer"]
    return {_functions(library.Stemmer(name)): name for name in library.algorithms()}


def _functions(value: Any) -> bytes:
    fields = Fields(value, "Stemmer", _DECLARATION)
    return ctypes.string_at(fields.number("native"), _FUNCTIONS * ctypes.sizeof(POINTER))
