"""What a call's key says about the files and libraries that the call may use."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from ..bytecode.summary import summarise
from ..hashing import kinds
from ..hashing.graph import Graph
from ..hashing.node import Node
from . import mentions, places
from .events import EXPECTED, FILE, MENTIONED, TREE, Event, absolute
from .reporting import observed

_MOST_ITEMS = 10_000  # a longer container is data, which would take too long to try as paths
_FEW = 16


class Clues:
    def __init__(self, graph: Graph | None) -> None:
        self.strings: set[str] = set()
        self.libraries: set[str] = set()
        self.contents: dict[str, str] = {}  # the files that the key holds by content
        self.folders: list[str] = []  # and the folders and globs
        self.loaded: list[Callable[[], Iterable[str]]] = []  # files that a library object holds
        seen, todo = set(), [graph.root] if graph else []
        while todo:
            node = todo.pop()
            if id(node) not in seen:
                seen.add(id(node))
                todo += self._visit(node)

    def _visit(self, node: Node) -> list[Node]:
        kind, fields, values = node.kind, node.__dict__, node.values
        if kind == kinds.LIBRARY:
            if node.name != "standard library":
                self.libraries.add(node.name)
            return []
        if kind == kinds.PATTERN:
            return []
        if kind == kinds.TENSOR:
            self.libraries.add("torch")
        elif kind == kinds.DECIMAL or node.name.partition(".")[0] == "decimal":
            self.libraries.add("decimal")
        if "file" in fields:
            if kind == kinds.FILE:
                self.contents[fields["file"]] = node.data.hex()
            else:
                self.folders.append(fields["file"])
        if "files_read" in fields:
            self.loaded.append(fields["files_read"])
        for code in node.code:
            self.strings |= _names_in(code)
        if node.bulk is not None and kind != kinds.VOCABULARY:
            self.strings.update(_strings_in(node.bulk))
        if kind not in (kinds.PATH, kinds.TOKENIZER) and len(values) <= _MOST_ITEMS:
            self.strings.update([value for value in values if type(value) is str])
        return [values[position] for position in node.children]

    def mentions(self, cwd: str) -> Iterator[Event]:
        """The strings that name a file, which native code may read, or may be about to make."""
        names = [
            text
            for text in self.strings
            # Code is keyed as code, and `__file__` is a string too.
            if 0 < len(text) <= mentions.LONGEST_NAME
            and "\n" not in text
            and not text.endswith(".py")
        ]
        few = len(names) <= _FEW
        if not few:
            names = mentions.files_named(names)
        for name in map(places.cleaned, names):
            base = "" if os.path.isabs(name) else cwd
            place = absolute(name, base)
            if os.path.isfile(place):
                if not places.never_counts(place) and not places.is_installed(place):
                    yield observed(MENTIONED, FILE, name, base)
            elif few and os.path.splitext(name)[1] and not os.path.lexists(place):
                yield Event(EXPECTED, TREE, name, None, base)


@functools.lru_cache(maxsize=4096)
def _names_in(code: Any) -> frozenset[str]:
    """The constants that look like paths. The others are mostly modes, keys and separators."""
    if type(code) is not CodeType:
        return frozenset()
    return frozenset(text for text in summarise(code).strings if "." in text[1:] or "/" in text[1:])


def _strings_in(value: Any, depth: int = 3) -> Iterator[str]:
    cls = type(value)
    if cls is str:
        yield value
    elif depth and cls in (list, tuple, dict) and len(value) <= _MOST_ITEMS:
        for item in value.values() if cls is dict else value:
            yield from _strings_in(item, depth - 1)
