"""Libraries' objects with an attribute that says nothing about their results."""

from __future__ import annotations

from typing import Any

from ..hashing.registry import rule
from ..hashing.walk import Scope
from .instances import instance
from .unused import as_unused


@rule("datatrove.TimingStats")
def timings(value: Any, scope: Scope) -> Any:
    """Readings of the clock count as they were before the first."""
    return instance(type(value)(), scope)


@rule("janome.MMapDictionary")
def mapped_dictionary(value: Any, scope: Scope) -> Any:
    """It reads through its memory maps, which count, and keeps the files only to close them."""
    return as_unused(value, scope, unset={"open_files"})


@rule("janome.Matcher")
def matcher(value: Any, scope: Scope) -> Any:
    return as_unused(value, scope, unset={"cache"})  # of look-ups in its dictionary


@rule("markdown_it.Ruler")
def ruler(value: Any, scope: Scope) -> Any:
    return as_unused(value, scope, reset={"__cache__": None})  # compiled from its rules
