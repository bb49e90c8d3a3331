"""Describes an object that fills itself in as it was before its first use."""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping
from typing import Any

from ..hashing.node import Node
from ..hashing.walk import Scope
from .instances import instance
from .reading import class_attribute, instance_dict


def as_unused(
    obj: Any, scope: Scope, *, reset: Mapping[str, Any] = {}, unset: Container[str] = ()
) -> Node:
    """The node that an object with no rule gets, with some attributes put back.

    Those in `reset` count as the given values, and those in `unset` as absent. So an object that
    has not been used has the same key with the rule as without it.
    """
    node: Node = instance(obj, scope)
    for position, label in reversed(list(enumerate(node.labels or ()))):
        name = label[1:] if label.startswith(".") else ""
        if name in unset:
            node.drop(position)
        elif name in reset:
            node.values[position] = reset[name]
    return node


def filled_properties(obj: Any, package: str) -> set[str]:
    """The attributes that a `cached_property` of this package has left on an object."""
    members = {name: class_attribute(type(obj), name) for name in instance_dict(obj)}
    return {
        name
        for name, member in members.items()
        if isinstance(member, functools.cached_property)
        and member.func.__module__.partition(".")[0] == package
    }
