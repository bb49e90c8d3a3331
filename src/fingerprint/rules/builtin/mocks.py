"""Mocks, by how they answer. What they note of their calls counts only if code reads it."""

from __future__ import annotations

import operator
from typing import Any
from unittest import mock

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import instance
from ..reading import instance_dict

_CALL_NOTES = "called call_count call_args call_args_list mock_calls method_calls".split()
_NOTES = [*_CALL_NOTES, "await_count", "await_args", "await_args_list"]
_HIDDEN = {name: operator.attrgetter(name) for name in _CALL_NOTES}
_NAMES = frozenset(prefix + name for name in _NOTES for prefix in ("", "_mock_"))
_OWN = frozenset(vars(mock.AsyncMock()))


@rule(mock.NonCallableMock)
def mock_object(value: Any, scope: Scope) -> Any:
    node: Node = instance(value, scope)
    answer = instance_dict(value).get("_mock_return_value")
    unset = answer is mock.DEFAULT or _is_blank(answer)
    for position, label in enumerate(node.labels or ()):
        part = node.values[position]
        if label[1:] in _NAMES:
            node.values[position] = _as_new(part)
        elif label == "._mock_children":  # any attribute springs up when it is first read
            node.values[position] = {k: child for k, child in part.items() if not _is_blank(child)}
        elif label == "._mock_return_value" and unset:
            node.values[position] = mock.DEFAULT
    vars(node)["omitted"] = _NAMES | ({"_mock_return_value"} if unset else set())
    node.hides = {**(node.hides or {}), **_HIDDEN}
    return node


def _as_new(note: Any) -> Any:
    return type(note)() if issubclass(type(note), (list, int)) else None


def _is_blank(child: Any) -> bool:
    """Whether a mock made this one by itself, and nobody has set it up since."""
    if not issubclass(type(child), mock.NonCallableMock):
        return False
    state = instance_dict(child)
    if state["_mock_new_parent"] is None or state["_mock_methods"] or state["_mock_wraps"]:
        return False
    if state.get("_mock_side_effect") is not None:
        return False
    if any(name not in _OWN and not name.startswith("_mock_") for name in state):
        return False
    answer = state.get("_mock_return_value", mock.DEFAULT)
    answers_blank = answer is mock.DEFAULT or (answer is not child and _is_blank(answer))
    return answers_blank and all(map(_is_blank, state["_mock_children"].values()))
