"""The difference between two keys, as data and as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from .text import printable, short_key

_MOST_LINES = 20
_WIDEST_COLUMN = 56


@dataclass(frozen=True)
class Change:
    """One root cause.

    `kind` is "value", "code", "type", "added", "removed", "order", "content", "library", "python"
    or "expired". `old` and `new` are short texts, or None where there is nothing to show.
    """

    path: str
    kind: str
    message: str
    old: str | None = None
    new: str | None = None


@dataclass(frozen=True, repr=False)
class Diff:
    """Why two keys differ. Falsy if they are equal; otherwise it has at least one change."""

    name: str
    old_key: str | None  # None: there was nothing to compare with
    new_key: str
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.changes)

    def __iter__(self) -> Iterator[Change]:
        return iter(self.changes)

    def __repr__(self) -> str:
        return render(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "name": self.name,
            "same": not self,
            "old_key": self.old_key,
            "new_key": self.new_key,
            "changes": [asdict(change) for change in self.changes],
            "notes": list(self.notes),
        }


def render(diff: Diff, style: Callable[[str, str], str] = lambda text, role: text) -> str:
    """The lines that a person reads. `style` may colour a "title", a "path" or a "note"."""
    name, new = style(printable(diff.name), "title"), short_key(diff.new_key)
    if not diff:
        return f"{name}: same key ({new})"
    lines = [f"{name}: {short_key(diff.old_key)} → {new}" if diff.old_key else f"{name}: {new}"]
    rows = _folded(diff.changes)
    shown = [(printable(path), printable(message)) for path, message in rows[:_MOST_LINES]]
    width = min(max(len(path) for path, _ in shown), _WIDEST_COLUMN)
    lines += [
        f"  {style(path, 'path')}{' ' * (width - len(path))}   {text}" for path, text in shown
    ]
    if more := len(rows) - len(shown):
        lines.append(f"  … and {more} more")
    return "\n".join([*lines, *(style(f"  ({note})", "note") for note in diff.notes)])


def _folded(changes: tuple[Change, ...]) -> list[tuple[str, str]]:
    """One line for a change that repeats, such as `training` in each layer of a model."""
    groups: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.path.rpartition(".")[2], change.message), []).append(change)
    rows = []
    for first, *rest in groups.values():
        if len(rest) < 3:
            rows += [(change.path, change.message) for change in (first, *rest)]
        else:
            rows.append((first.path, f"{first.message} (and in {len(rest)} more places)"))
    return rows
