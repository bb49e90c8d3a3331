"""The commands that look after a store."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from .. import inputs as watched
from ..explain.result import Change, Diff
from ..store import eviction, nearest, quantities, upkeep
from ..store.layout import Listed, Shelf
from ..store.stores import Store, absolute, open_store
from ..store.upkeep import Stored
from . import choosing, listing
from .output import (
    DIFFERENT,
    SAME,
    count,
    duration,
    json_option,
    moment,
    print_diff,
    print_json,
    print_line,
    progress,
    size,
)

store_option = click.option(
    "--store", metavar="FOLDER_OR_URL", help="Default: FINGERPRINT_STORE, or the user's cache."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
which_argument = click.argument("which", metavar="[FUNCTION_OR_KEY]", required=False)


@click.group()
def cache() -> None:
    """List, explain, check, prune and share stored results. Nothing is unpickled.

    \b
    Example:
      fingerprint cache ls
    """


@cache.command()
@which_argument
@store_option
@json_option
def ls(which: str | None, store: str | None, as_json: bool) -> None:
    """List entries, most recently used first, with the time that each took to compute.

    A step is one line, with its rows.

    \b
    Example:
      fingerprint cache ls prepare
    """
    found = choosing.with_their_rows(_shelf(store), which)
    if as_json:
        print_json([facts(listed) | _details(stored) for listed, stored in found])
        return
    for line in listing.lines(found):
        print_line(line)
    print_line(total([listed for listed, _ in found]))


@cache.command()
@which_argument
@store_option
@json_option
def stats(which: str | None, store: str | None, as_json: bool) -> None:
    """For each function: its entries, their size, its hits and the time that they saved.

    \b
    Example:
      fingerprint cache stats
    """
    both = opened(store)
    rows: dict[str, dict[str, Any]] = {}
    for listed, stored in choosing.with_their_rows(both.shelves()[-1], which):
        name = stored.function
        if name not in rows:
            hits, saved = both.local.hits(listed.address.group, name)
            rows[name] = {"function": name, "entries": 0, "size": 0, "hits": hits, "saved": saved}
        rows[name]["entries"] += 1
        rows[name]["size"] += listed.size
    table = sorted(rows.values(), key=lambda row: -row["size"])
    if as_json:
        print_json(table)
        return
    totals = {
        field: sum(row[field] for row in table) for field in ("entries", "size", "hits", "saved")
    }
    print_line(f"{'entries':>9}  {'size':>9}  {'hits':>9}  {'saved':>8}  function")
    for row in [*table, totals | {"function": "in all"}]:
        stored_part = f"{row['entries']:>9,}  {size(row['size']):>9}"
        print_line(
            f"{stored_part}  {row['hits']:>9,}  {duration(row['saved']):>8}  {row['function']}"
        )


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
    stored = choosing.latest(_shelf(store), which, or_notice=True)
    if stored.is_call:
        result = nearest.explain_stored(stored)
    else:
        name = stored.function.rpartition(".")[2]
        rows_only = Change(name, "added", "only its rows are stored, with no call to compare")
        result = Diff(name, None, stored.address.key, (rows_only,))
    if as_json:
        print_json(result.to_dict() | ({"notice": stored.notice} if stored.notice else {}))
        return
    print_diff(result)
    if stored.notice:
        print_line(stored.notice)


@cache.command()
@which_argument
@store_option
@json_option
def inputs(which: str | None, store: str | None, as_json: bool) -> None:
    """List what the latest entry, or a given one, read and wrote outside its key.

    \b
    Example:
      fingerprint cache inputs prepare
    """
    stored = choosing.latest(_shelf(store), which)
    lines = watched.listing(stored.header.get("inputs", {}))
    if as_json:
        print_json({"key": stored.address.key} | _details(stored) | {"inputs": lines})
        return
    print_line(f"{stored.address.key}  {stored.function}{listing.remark([stored])}")
    nothing = "nothing outside its key" if stored.header.get("watched") else "not recorded"
    for line in lines or [nothing]:
        print_line(f"  {line}")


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
    damaged = []
    for listed in progress(entries, "Verifying", megabytes):
        if problem := upkeep.damage(shelf, listed.address):
            damaged.append(facts(listed) | {"problem": problem})
    if as_json:
        print_json({"checked": len(entries), "damaged": damaged})
    else:
        for found in damaged:
            print_line(f"{found['key']}  {found['problem']}")
        print_line(f"{count(len(entries), 'entry')} checked, {len(damaged):,} damaged")
    sys.exit(DIFFERENT if damaged else SAME)


@cache.command()
@click.option("--max-size", metavar="SIZE", help="Keep at most this much, such as 20GB.")
@click.option(
    "--older-than", metavar="AGE", help="Remove what is unused for this long, such as 30d."
)
@click.option(
    "--edited", is_flag=True, help="Remove the entries of code that has since been edited."
)
@dry_run_option
@store_option
@json_option
def prune(
    max_size: str | None,
    older_than: str | None,
    edited: bool,
    dry_run: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Remove old or cheap entries, and what killed writers left behind.

    To reach a size, those go first that save the least time for their size and their last use.

    \b
    Example:
      fingerprint cache prune --max-size 20GB --older-than 30d
    """
    most = None if max_size is None else quantities.size(max_size)
    age = None if older_than is None else quantities.age(older_than)
    shelf = _shelf(store)
    entries = list(shelf.entries())
    chosen = upkeep.edited(shelf, entries) if edited else []
    going = set(chosen)
    chosen += upkeep.surplus([listed for listed in entries if listed not in going], None, age)
    chosen = upkeep.with_borrowers(shelf, entries, chosen)
    going = set(chosen)
    rest = [listed for listed in entries if listed not in going]
    if most is not None and (excess := sum(listed.size for listed in rest) - most) > 0:
        chosen += eviction.cheapest(eviction.read(shelf, progress(rest, "Reading")), excess)
    _remove(shelf, chosen, dry_run, as_json)


@cache.command()
@which_argument
@click.option("--old", is_flag=True, help="Only entries from before inputs were watched.")
@dry_run_option
@store_option
@json_option
def clear(which: str | None, old: bool, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Remove all entries, or those of one function. Other files in the folder stay.

    \b
    Example:
      fingerprint cache clear prepare
    """
    shelf = _shelf(store)
    if which is None and not old:
        chosen = list(shelf.entries())
    else:
        found = choosing.matching(shelf, progress(choosing.by_last_use(shelf), "Reading"), which)
        chosen = [listed for listed, stored in found if stored.is_old or not old]
    _remove(shelf, chosen, dry_run, as_json)


def opened(location: str | None) -> Store:
    if location and "://" not in location and not os.path.isdir(absolute(location) or ""):
        raise ValueError(f"{location}: no such folder")
    return open_store(absolute(location))


def _shelf(location: str | None) -> Shelf:
    return opened(location).shelves()[-1]


def _remove(shelf: Shelf, chosen: Sequence[Listed], dry_run: bool, as_json: bool) -> None:
    if not dry_run:
        removed = []
        for listed in progress(chosen, "Removing"):
            if shelf.remove(listed.address):
                removed.append(listed)
        chosen = removed
        shelf.sweep()
    if as_json:
        freed = sum(listed.size for listed in chosen)
        print_json({"dry_run": dry_run, "removed": list(map(facts, chosen)), "bytes": freed})
        return
    if dry_run:
        for listed in chosen:
            print_line(f"{listed.address.key}  {size(listed.size):>9}")
    print_line(f"{'Would remove' if dry_run else 'Removed'} {total(chosen)}")


def facts(listed: Listed) -> dict[str, Any]:
    facts = {"key": listed.address.key, "size": listed.size, "used": moment(listed.used)}
    return facts | ({"variant": listed.address.variant} if listed.address.variant else {})


def _details(stored: Stored) -> dict[str, Any]:
    details = {"function": stored.function, "seconds": stored.seconds, "old": stored.is_old}
    if stored.rows_key:
        details |= {"segment": stored.is_segment, "rows": stored.rows}
        details["rows_key"] = stored.rows_key.key
    return details | ({"notice": stored.notice} if stored.notice else {})


def total(entries: Sequence[Listed]) -> str:
    return f"{count(len(entries), 'entry')}, {size(sum(listed.size for listed in entries))}"
