"""Snapshots and their file format, which docs/formats.md describes."""

from __future__ import annotations

import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ..hashing.graph import Graph, build, key_of
from ..tables import ById
from .flat import FlatNode, Leaf, flat_root, flatten, working_folder

FORMAT = "fingerprint-snapshot"
VERSION = 1
LARGEST_FILE = 64 << 20
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# For each kept part: the folder that its places are relative to, and its records.
_written = ById[tuple[str, bytes]]()


class SnapshotError(ValueError):
    """A file that is not a whole snapshot in a format this release knows."""


class Snapshot:
    """The parts that make up an object's key, as they were when it was hashed."""

    def __init__(self, name: str, python: str, nodes: list[FlatNode], values: bool = False) -> None:
        self.name = name
        self._python = python
        self._nodes = nodes
        self._values = values

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_records" in state:  # pickled by the first release
            self._nodes = vars(self).pop("_records")

    @property
    def key(self) -> str:
        """What `hash_object` returned."""
        return key_of(bytes.fromhex(self._nodes[0].digest))

    def __repr__(self) -> str:
        return f"<Snapshot of {self.name!r}: {self.key}>"

    def save(self, path: str | os.PathLike[str], *, values: bool | None = None) -> None:
        """Write a JSON file. Strings, bytes and code are digests in it, unless `values` is set."""
        content = dumps(self, self._values if values is None else values)
        if len(content) > LARGEST_FILE:
            raise SnapshotError(f"{os.fspath(path)}: the snapshot would be larger than 64 MiB")
        write_whole(path, content + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Snapshot:
        """Read a saved snapshot. This runs no code. Raises ValueError for any other file."""
        with open(path, "rb") as file:
            return loads(file.read(LARGEST_FILE + 1), os.fspath(path))


def snapshot(obj: Any, *, dict_order: bool = False, values: bool = False) -> Snapshot:
    """Hash an object and keep what `diff` needs. `values` sets the default for `save`."""
    return from_graph(build(obj, ordered=dict_order), values)


def from_graph(graph: Graph, values: bool = False, to_save: bool = True) -> Snapshot:
    return Snapshot(graph.name, _PYTHON, flatten(graph.root, to_save), values)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file, or leave it as it was."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as file:
            file.write(content)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "wb") as file:
            file.write(content)
        os.replace(temporary, target)
    except OSError as error:
        if os.path.exists(temporary):
            os.remove(temporary)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def dumps(saved: Snapshot, values: bool = False, **extra: Any) -> bytes:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "key": saved.key,
        "name": saved.name,
        "python": saved._python,
        **extra,
        "nodes": [_write_record(flat, values) for flat in saved._nodes],
    }
    return _to_json(document).encode()


def dumps_graph(graph: Graph) -> bytes:
    """`dumps(from_graph(graph))`. A kept part with only scalars beside it is written once."""
    if graph.part is None or len(graph.root.children) > 1:
        return dumps(from_graph(graph))
    folder, known = working_folder(), _written.get(graph.part)
    if known is None or known[0] != folder:
        records = [_to_json(_write_record(flat, False)) for flat in flatten(graph.root)[1:]]
        known = _written.set(graph.part, (folder, ",".join(records).encode()))
    start = dumps(Snapshot(graph.name, _PYTHON, [flat_root(graph.root)])).removesuffix(b"]}")
    return b"%b,%b]}" % (start, known[1])


def _write_record(flat: FlatNode, values: bool) -> dict[str, Any]:
    fields = {name: value for name, value in vars(flat).items() if value}
    if flat.parts:
        fields["parts"] = _write_items(flat.parts, values)
    if flat.labels and Leaf in map(type, flat.labels):
        fields["labels"] = _write_items(flat.labels, values)
    if not values:
        fields.pop("operands", None)
    return fields


def _write_items(items: Iterable[Any], values: bool) -> list[Any]:
    written = []
    for item in items:
        if type(item) is Leaf:
            if item.text is None or (item.private and not values):
                item = item[:2]
            elif not item.private:
                item = item[:3]
        written.append(item)
    return written


def loads(content: bytes, source: str) -> Snapshot:
    return from_document(parse(content, source), source)


def parse(content: bytes, source: str) -> dict[str, Any]:
    if len(content) > LARGEST_FILE:
        raise SnapshotError(f"{source}: larger than 64 MiB, the limit for a snapshot")
    try:
        document = json.loads(content)  # reads UTF-8 and UTF-16, with or without a BOM
    except (ValueError, RecursionError) as error:
        ours = FORMAT.encode() in content[:400].replace(b"\0", b"")
        cause = "the snapshot is truncated or damaged" if ours else "not a snapshot: it is not JSON"
        raise SnapshotError(f"{source}: {cause if content else 'the file is empty'}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise SnapshotError(f"{source}: not a snapshot: it is some other JSON")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise SnapshotError(
            f"{source}: snapshot version {version} is newer than this release reads ({VERSION}); "
            "upgrade dataset-fingerprint"
        )
    return document


def from_document(document: dict[str, Any], source: str) -> Snapshot:
    try:
        _expect(document["version"] == VERSION)
        nodes = _typed(document["nodes"], list)
        read = [_read_node(_typed(node, dict), len(nodes)) for node in nodes]
        saved = Snapshot(_typed(document["name"], str), _typed(document["python"], str), read)
        _expect(saved.key == document["key"])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise SnapshotError(f"{source}: the snapshot is damaged") from error
    return saved


def _read_node(node: dict[str, Any], count: int) -> FlatNode:
    def part(item: Any) -> int | Leaf:
        if type(item) is int:
            _expect(0 <= item < count)
            return item
        return _read_leaf(item)

    def each(name: str, read: Callable[[Any], Any]) -> Any:
        return [read(item) for item in _typed(node[name], list)] if name in node else None

    texts = (_typed(node.get(name, ""), str) for name in ("data", "name", "where"))
    flat = FlatNode(_typed(node["kind"], str), node["digest"], *texts)
    _expect(bool(re.fullmatch("[0-9a-f]{32}", flat.digest)))
    flat.cyclic, flat.unordered = bool(node.get("cyclic")), bool(node.get("unordered"))
    flat.parts = each("parts", part) or []
    flat.labels = each("labels", lambda item: item if type(item) is str else _read_leaf(item))
    flat.operands = each("operands", lambda item: _typed(item, str))
    _expect(flat.labels is None or len(flat.labels) == len(flat.parts))
    if "sums" in node:
        length, plain, weighted = each("sums", lambda item: _typed(item, int))
        flat.sums = length, plain, weighted
    return flat


def _read_leaf(item: Any) -> Leaf:
    kind, digest, *text = (_typed(part, str) for part in _typed(item, list)[:3])
    return Leaf(kind, digest, text[0] if text else None, item[3:] == [True])


def _typed(value: Any, cls: type) -> Any:
    _expect(type(value) is cls)
    return value


def _expect(condition: bool) -> None:
    if not condition:
        raise ValueError("unexpected content")
