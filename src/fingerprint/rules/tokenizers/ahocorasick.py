"""pyahocorasick's automata, whose pickles hold padding bytes that were never set."""

from __future__ import annotations

from typing import Any

from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..instances import described, instance

_KEY_STRING = 100


@rule("ahocorasick.Automaton")
def automaton(value: Any, scope: Scope) -> Any:
    arguments = value.__reduce__()[1] if library_of_class(type(value)) else ()
    if not arguments or arguments[3] != _KEY_STRING:  # only strings can be listed
        return instance(value, scope)
    return described(value, {"kind": value.kind, "store": value.store, "items": [*value.items()]})
