"""A library, by its name and version."""

from __future__ import annotations

import functools

from ...hashing import kinds
from ...hashing.graph import build
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import Library

_PUBLIC = frozenset({"version", "loaded version"})


@rule(Library)
def library_node(library: Library, scope: Scope) -> Node:
    return _finished(library)


@functools.cache
def _finished(library: Library) -> Node:
    parts = {"version": library.version, "files": library.files, "loaded version": library.loaded}
    return build(
        labelled(kinds.LIBRARY, parts, data=library.name, name=library.name, public=_PUBLIC)
    ).root
