"""The globals that query text names. pandas, polars and DuckDB find them in the caller's frame."""

from __future__ import annotations

import re
import types
from collections.abc import Iterable, Mapping
from typing import Any

from ...bytecode.summary import Summary
from ...bytecode.usage import WHOLE
from ...hashing.node import Hidden, IfReadable, giving
from ...hashing.reflection import TABLE

# What SQL can read by a bare name.
_TABLE_PACKAGES = frozenset({"pandas", "polars", "pyarrow", "numpy", "duckdb", "_duckdb"})


def named_in_code(namespace: Mapping[str, Any], summary: Summary, held: Iterable[Any]) -> list[str]:
    """The globals that the function's own strings name, and the strings that it captures."""
    text = " ".join([*summary.strings, *(item for item in held if type(item) is str)])
    words = namespace.keys() & re.findall(r"\w+", text)
    names = {
        name for name in words if summary.globals.get(name) != WHOLE and _is_table(namespace[name])
    }
    if summary.queries & {"eval", "sql"}:
        names = words
    elif "query" in summary.queries:
        names |= words.intersection(re.findall(r"@(\w+)", text))
    return sorted(names)


def named_elsewhere(namespace: Mapping[str, Any], summary: Summary, known: set[str]) -> Hidden:
    """The globals that text from elsewhere in the key could name, as hidden parts."""
    evaluates = "eval" in summary.computed_queries
    takes_marks = evaluates or "query" in summary.computed_queries
    hidden = {}
    for name, value in list(namespace.items()):
        if name in known or summary.globals.get(name) == WHOLE or name.startswith("__"):
            continue
        if _is_table(value) or (evaluates and _is_data(value)):
            hidden[TABLE + name] = giving(IfReadable(value))
        elif takes_marks:
            hidden[f"@{name}"] = giving(IfReadable(value))
    return hidden


def _is_table(value: Any) -> bool:
    packages = {str(base.__module__).partition(".")[0] for base in type(value).__mro__}
    return _is_data(value) and not packages.isdisjoint(_TABLE_PACKAGES)


def _is_data(value: Any) -> bool:
    return not callable(value) and not issubclass(type(value), types.ModuleType)
