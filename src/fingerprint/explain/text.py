"""Values as short text that is safe to print."""

from __future__ import annotations

from .flat import Leaf

_WIDTH = 60
_CONTEXT = 20


def printable(text: str) -> str:
    """Text with line breaks, escape codes and other control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def short_key(key: str) -> str:
    return f"{key[:4]}…{key[-2:]}"


def show(leaf: Leaf, start: int = 0) -> str | None:
    """A scalar as one would type it. None if the snapshot left it out."""
    if leaf.text is None:
        return None
    end = start + _WIDTH
    before = "…" if start > 0 else ""
    after = "…" if len(leaf.text) > end else ""
    text = printable(before + leaf.text[start:end] + after)
    return f"'{text}'" if leaf.type == "str" else text


def show_pair(old: Leaf, new: Leaf) -> tuple[str | None, str | None]:
    """Two scalars, cut to where they differ."""
    start = 0
    if old.text is not None and new.text is not None:
        common = _common_length(old.text, new.text)
        start = common - _CONTEXT if common > _WIDTH - 10 else 0
        if old.text != new.text and show(old, start) == show(new, start):  # a tab and a "\t"
            return repr(old.text[start : start + _WIDTH]), repr(new.text[start : start + _WIDTH])
    return show(old, start), show(new, start)


def _common_length(first: str, second: str) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def item_label(key: Leaf) -> str:
    return f"[{show(key) or '#' + key.digest[:6]}]"
