"""The commands that look after a store."""

from __future__ import annotations

import datetime
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import click

from ..store import upkeep
from ..store.layout import Listed, Shelf
from ..store.stores import absolute, open_store
from .output import DIFFERENT, SAME, count, json_option, print_diff, print_json, print_line

T = TypeVar("T")

_BYTES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONG_WORK = 200  # entries or megabytes

store_option = click.option(
    "--store", metavar="FOLDER_OR_URL", help="Default: FINGERPRINT_STORE, or the user's cache."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
which_argument = click.argument("which", metavar="[FUNCTION_OR_KEY]", required=False)


@click.group()
def cache() -> None:
    """List, explain, check and prune stored results. Nothing is unpickled.

    \b
    Example:
      fingerprint cache ls
    """


@cache.command()
@which_argument
@store_option
@json_option
def ls(which: str | None, store: str | None, as_json: bool) -> None:
    """List entries, most recently used first.

    \b
    Example:
      fingerprint cache ls prepare
    """
    found = sorted(_stored(_shelf(store), which), key=lambda entry: -entry.listed.used)
    if as_json:
        print_json([_facts(entry.listed) | {"function": entry.function} for entry in found])
        return
    for entry in found:
        facts = _facts(entry.listed)
        name = entry.function + " (damaged)" * (entry.header is None)
        print_line(f"{facts['key']}  {_size(facts['size']):>9}  {facts['used'][:19]}  {name}")
    print_line(_total([entry.listed for entry in found]))


@cache.command()
@which_argument
@store_option
@json_option
def why(which: str | None, store: str | None, as_json: bool) -> None:
    """Explain the latest miss, or a given one, against the nearest call stored before it.

    \b
    Example:
      fingerprint cache why prepare
    """
    everything = [entry for entry in _stored(_shelf(store), None) if entry.is_call]
    chosen = [entry for entry in everything if _matches(entry, which)]
    if not chosen:
        raise ValueError(f"no entry matches {which!r}" if which else "the store is empty")
    latest = max(chosen, key=_created)
    group = latest.listed.address.group
    earlier = [
        e for e in everything if e.listed.address.group == group and _created(e) < _created(latest)
    ]
    assert latest.header
    result = upkeep.explain(
        upkeep.snapshot_of(latest), latest.function, latest.header["parts"], earlier
    )
    print_json(result.to_dict()) if as_json else print_diff(result)


@cache.command()
@store_option
@json_option
def verify(store: str | None, as_json: bool) -> None:
    """Read every entry and check it. The exit status is 1 if any is damaged.

    \b
    Example:
      fingerprint cache verify --store s3://bucket/prefix
    """
    shelf = _shelf(store)
    entries = list(shelf.entries())
    megabytes = sum(listed.size for listed in entries) >> 20
    checked = ((e, upkeep.damage(shelf, e)) for e in _progress(entries, "Verifying", megabytes))
    damaged = [_facts(listed) | {"problem": problem} for listed, problem in checked if problem]
    if as_json:
        print_json({"checked": len(entries), "damaged": damaged})
    else:
        for facts in damaged:
            print_line(f"{facts['key']}  {facts['problem']}")
        print_line(f"{count(len(entries), 'entry')} checked, {len(damaged):,} damaged")
    sys.exit(DIFFERENT if damaged else SAME)


@cache.command()
@click.option("--max-size", metavar="SIZE", help="Keep at most this much, such as 20GB.")
@click.option(
    "--older-than", metavar="AGE", help="Remove what is unused for this long, such as 30d."
)
@dry_run_option
@store_option
@json_option
def prune(
    max_size: str | None, older_than: str | None, dry_run: bool, store: str | None, as_json: bool
) -> None:
    """Remove the least recently used entries, and what killed writers left behind.

    \b
    Example:
      fingerprint cache prune --max-size 20GB --older-than 30d
    """
    size = None if max_size is None else int(_quantity(max_size, _BYTES, "a size such as 20GB"))
    age = None if older_than is None else _quantity(older_than, _SECONDS, "an age such as 30d")
    shelf = _shelf(store)
    _remove(shelf, upkeep.surplus(list(shelf.entries()), size, age), dry_run, as_json)


@cache.command()
@which_argument
@dry_run_option
@store_option
@json_option
def clear(which: str | None, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Remove all entries, or those of one function. Other files in the folder stay.

    \b
    Example:
      fingerprint cache clear prepare
    """
    shelf = _shelf(store)
    chosen = list(shelf.entries()) if which is None else [e.listed for e in _stored(shelf, which)]
    _remove(shelf, chosen, dry_run, as_json)


def _shelf(location: str | None) -> Shelf:
    if location and "://" not in location and not os.path.isdir(absolute(location) or ""):
        raise ValueError(f"{location}: no such folder")
    return open_store(absolute(location)).shelves()[-1]


def _stored(shelf: Shelf, which: str | None) -> list[upkeep.Stored]:
    found = upkeep.with_headers(shelf, _progress(list(shelf.entries()), "Reading"))
    return [entry for entry in found if _matches(entry, which)]


def _matches(entry: upkeep.Stored, which: str | None) -> bool:
    if which is None:
        return True
    name = which.replace(".py:", ".").replace(":", ".").rpartition("/")[2]
    by_key = len(which) >= 4 and entry.listed.address.key.startswith(which)
    return by_key or f".{entry.function}".endswith(f".{name}")


def _created(entry: upkeep.Stored) -> float:
    return float(entry.header["created"]) if entry.header else 0.0


def _remove(shelf: Shelf, chosen: Sequence[Listed], dry_run: bool, as_json: bool) -> None:
    if not dry_run:
        chosen = [e for e in _progress(chosen, "Removing") if shelf.remove(e.address)]
        shelf.sweep()
    if as_json:
        freed = sum(listed.size for listed in chosen)
        print_json({"dry_run": dry_run, "removed": list(map(_facts, chosen)), "bytes": freed})
        return
    for listed in chosen if dry_run else ():
        print_line(f"{listed.address.key}  {_size(listed.size):>9}")
    print_line(f"{'Would remove' if dry_run else 'Removed'} {_total(chosen)}")


def _progress(items: Sequence[T], label: str, megabytes: int = 0) -> Iterator[T]:
    hidden = not sys.stderr.isatty() or len(items) + megabytes < _LONG_WORK
    steps = max(1, len(items) // 500)
    with click.progressbar(
        items, label=label, file=sys.stderr, hidden=hidden, update_min_steps=steps
    ) as bar:
        yield from bar


def _quantity(text: str, units: dict[str, int], expected: str) -> float:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"expected {expected}, not {text!r}")
    return float(match[1]) * units[match[2]]


def _facts(listed: Listed) -> dict[str, Any]:
    used = datetime.datetime.fromtimestamp(listed.used).astimezone()
    return {
        "key": listed.address.key,
        "size": listed.size,
        "used": used.isoformat(timespec="seconds"),
    }


def _total(entries: Sequence[Listed]) -> str:
    return f"{count(len(entries), 'entry')}, {_size(sum(listed.size for listed in entries))}"


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.{unit != 'B':d}f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"
