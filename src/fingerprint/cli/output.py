"""What the commands print."""

from __future__ import annotations

import datetime
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import click

from ..explain.result import Diff, render
from ..explain.text import printable

T = TypeVar("T")

_LONG_WORK = 200  # entries or megabytes
SAME, DIFFERENT, TROUBLE = 0, 1, 2
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True},
    "path": {"fg": "cyan"},
    "note": {"dim": True},
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_diff(diff: Diff) -> None:
    # click removes the colours unless stdout is a terminal.
    colour = False if os.environ.get("NO_COLOR") else None
    click.echo(render(diff, lambda text, role: click.style(text, **_STYLES[role])), color=colour)


def print_line(text: str) -> None:
    click.echo(printable(text))


def complain(error: Exception) -> None:
    """One line on stderr."""
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    line = " ".join(part.strip() for part in text.split("\n"))
    click.echo(f"fingerprint: {printable(line)}", err=True)


def progress(items: Sequence[T], label: str, megabytes: int = 0, slow: bool = False) -> Iterator[T]:
    """Shows a bar on a terminal, if there is much to do or each item is `slow`."""
    hidden = not sys.stderr.isatty() or not (slow or len(items) + megabytes >= _LONG_WORK)
    steps = max(1, len(items) // 500)
    with click.progressbar(
        items, label=label, file=sys.stderr, hidden=hidden, update_min_steps=steps
    ) as bar:
        yield from bar


def count(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun == "entry" else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def size(amount: float) -> str:
    if amount < 1000:
        return f"{amount:.0f} B"
    for unit in ("kB", "MB", "GB"):
        amount /= 1000
        if amount < 1000:
            return f"{amount:.1f} {unit}"
    return f"{amount / 1000:.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def moment(timestamp: float) -> str:
    return datetime.datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")
