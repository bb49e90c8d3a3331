"""marimo renames a cell's private `_name` to `_cell_<id>_name`, and the id moves with the cell.

Like a module's name, the id only says where a variable lives, so keys leave it out.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

from ...bytecode.summary import Summary, summarise
from ...tables import ById

_CELL = re.compile(r"^_cell_[^_]+(?=_)")
_summaries = ById[Summary]()


def _is_notebook(namespace: Mapping[str, Any]) -> bool:
    """marimo puts `__builtin__` in the module that it makes. So does IPython."""
    return "__builtin__" in namespace and "get_ipython" not in namespace


def without_cell(name: str, namespace: Mapping[str, Any]) -> str:
    """What the name of one of these globals counts as."""
    return _CELL.sub("_cell_", name) if _is_notebook(namespace) else name


def summary_without_cell(code: CodeType, namespace: Mapping[str, Any]) -> Summary:
    """For its digests only: the variables that it names do not exist."""
    summary = summarise(code)
    if not _is_notebook(namespace):
        return summary
    if known := _summaries.get(code):
        return known
    # A variable that is only assigned keeps its name, by which a hit finds it.
    names = {name: without_cell(name, namespace) for name in summary.globals}
    if len(set(names.values())) == len(names):
        summary = summarise(_renamed(code, names))
    return _summaries.set(code, summary)


def _renamed(code: CodeType, names: Mapping[str, str]) -> CodeType:
    return code.replace(
        co_names=tuple(names.get(name, name) for name in code.co_names),
        co_consts=tuple(_renamed(c, names) if type(c) is CodeType else c for c in code.co_consts),
    )
