"""What to say about one difference."""

from __future__ import annotations

import difflib
from collections.abc import Sequence

from ..hashing import kinds
from .flat import PRIME, FlatNode, Leaf
from .result import Change
from .text import show, show_pair

REORDERED = "same items, different order"
# By the kind of a node, or the type of a leaf.
_NOUNS = {kinds.STR: "text", kinds.ABSENT: "undefined", kinds.VALUES: "data", "NoneType": "None"}
_OPAQUE = {kinds.FILE: "file content changed", kinds.VALUES: "values changed"}


def noun(part: Leaf | FlatNode) -> str:
    if isinstance(part, Leaf):
        return show(part) or _NOUNS.get(part.type, part.type)
    return part.name or _NOUNS.get(part.kind, part.kind)


def leaf_change(path: str, old: Leaf, new: Leaf, prefix: str = "") -> Change:
    before, after = show_pair(old, new)
    if before is not None and after is not None and before != after:
        return Change(path, "value", f"{prefix}{before} → {after}", before, after)
    if old.type != new.type:
        return replaced(path, old, new)
    return Change(path, "value", f"{prefix}{_NOUNS.get(new.type, new.type)} changed")


def replaced(path: str, old: Leaf | FlatNode, new: Leaf | FlatNode) -> Change:
    before, after = noun(old), noun(new)
    if before == after:
        return Change(path, "content", f"{after} changed")
    return Change(path, "type", f"{before} → {after}", before, after)


def presence(path: str, kind: str, part: Leaf | FlatNode) -> Change:
    """A part that was "added" or "removed"."""
    text = show(part) if isinstance(part, Leaf) else None
    old, new = (None, text) if kind == "added" else (text, None)
    return Change(path, kind, f"{kind} {text}" if text else kind, old, new)


def opaque_change(path: str, old: FlatNode, new: FlatNode) -> Change:
    """Two nodes of one kind that hold different bytes of their own."""
    if new.kind in _OPAQUE:
        named = path.endswith(("vocabulary", "merges", "model"))
        return Change(path, "content", "changed" if named else _OPAQUE[new.kind])
    return replaced(path, old, new)


def code_change(path: str, old: FlatNode, new: FlatNode) -> Change:
    before = after = None
    if old.operands and new.operands and len(old.operands) + len(new.operands) < 4000:
        matcher = difflib.SequenceMatcher(None, old.operands, new.operands, autojunk=False)
        edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
        if len(edits) == 1 and edits[0][0] == "replace":
            _, i, i_end, j, j_end = edits[0]
            if i_end - i == j_end - j == 1:
                before, after = old.operands[i], new.operands[j]
    detail = f": {before} → {after}" if before and after and len(before + after) < 60 else ""
    return Change(path, "code", f"code changed ({new.where}){detail}", before, after)


def library_change(path: str, old: FlatNode, new: FlatNode) -> Change:
    before, after = _release(old.parts), _release(new.parts)
    if old.name != new.name:
        return Change(path, "library", f"{old.name} → {new.name}", old.name, new.name)
    if before == after:
        return Change(path, "library", f"{new.name} {after} was reinstalled with other code")
    return Change(path, "library", f"{new.name} {before} → {after}", before, after)


def _release(parts: Sequence[int | Leaf]) -> str:
    versions = [p.text for p in parts if isinstance(p, Leaf) and p.type == "str" and p.text]
    return " running as ".join(versions) or "(no version)"


def bulk_change(path: str, old: FlatNode, new: FlatNode) -> Change:
    """Two containers, of which at least one is too long to have been listed."""
    if new.kind in (kinds.STR, kinds.BYTES):
        return Change(path, "value", f"{_NOUNS.get(new.kind, new.kind)} changed")
    before, after = (r.sums[0] if r.sums else len(r.parts) for r in (old, new))
    if before != after:
        return Change(path, "content", f"length {before:,} → {after:,}", str(before), str(after))
    if old.sums and new.sums and any(new.sums[1:]):
        moved = (new.sums[1] - old.sums[1]) % PRIME
        if not moved and old.sums != new.sums:
            return Change(path, "order", REORDERED)
        place = (new.sums[2] - old.sums[2]) * pow(moved or 1, -1, PRIME) % PRIME
        if moved and place < after and new.kind in (kinds.LIST, kinds.TUPLE):
            return Change(f"{path}[{place}]", "content", "changed")
    return Change(path, "content", f"items changed (of {after:,})")
