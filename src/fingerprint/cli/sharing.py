"""The commands that hand a local store's entries on to others."""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Sequence

import click

from ..store import signing, upkeep
from ..store.entry import DamagedError
from ..store.layout import Listed
from ..store.local import LocalStore
from ..store.settings import secret
from ..store.stores import between
from . import choosing
from .cache import facts, opened, total, which_argument
from .output import DIFFERENT, SAME, count, json_option, print_json, print_line, progress, size

folder_option = click.option(
    "--store", metavar="FOLDER", help="Default: FINGERPRINT_STORE, or the user's cache."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be done.")


class _Skipped(Exception):
    """Why one entry is left as it is."""


@click.command()
@click.argument("url")
@which_argument
@dry_run_option
@folder_option
@json_option
def push(url: str, which: str | None, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Upload local entries, with their rows, to a shared store that lacks them.

    The exit status is 1 if any had to be skipped.

    \b
    Example:
      fingerprint cache push s3://bucket/prefix label
    """
    if "://" not in url:
        raise ValueError(f"expected a URL such as s3://bucket/prefix or file:///mnt/x, not {url!r}")
    local = _local(store)
    both = between(store and local.folder, url)

    def upload(listed: Listed) -> bool:
        if both.is_shared(listed.address):
            return False
        if problem := upkeep.fault(local, listed.address):
            unsigned = problem in ("it is not signed", "its signature is wrong")
            raise _Skipped(f"{problem}; see `fingerprint cache sign`" if unsigned else problem)
        if not dry_run:
            both.push(listed.address)
        return True

    _apply(upload, _chosen(local, which), "push", dry_run, as_json)


@click.command()
@which_argument
@click.option("--all", "fetched_too", is_flag=True, help="Also those from a shared store.")
@dry_run_option
@folder_option
@json_option
def sign(
    which: str | None, fetched_too: bool, dry_run: bool, store: str | None, as_json: bool
) -> None:
    """Sign the entries that were computed here with FINGERPRINT_SECRET, so that they still hit.

    A signature vouches for a pickle, which can run any code. The exit status is 1 if any entry
    had to be skipped.

    \b
    Example:
      fingerprint cache sign label
    """
    if not secret():
        raise ValueError("there is nothing to sign with; set FINGERPRINT_SECRET")
    local = _local(store)

    def add_signature(listed: Listed) -> bool:
        try:
            if signing.is_signed(local, listed.address):
                return False
            if not fetched_too and local.was_fetched(listed.address):
                raise _Skipped("it may come from a shared store; if you trust that, add --all")
            if not dry_run:
                signing.sign(local, listed.address, fetched_too)
        except (DamagedError, OSError) as error:
            raise _Skipped(str(error)) from None
        return True

    _apply(add_signature, _chosen(local, which), "sign", dry_run, as_json)


def _local(location: str | None) -> LocalStore:
    if location and "://" in location:
        raise ValueError("--store must be a local folder for this command")
    return opened(location).local


def _chosen(local: LocalStore, which: str | None) -> list[Listed]:
    """Segments first, so that whoever finds a step's result finds its rows too."""
    found = choosing.with_their_rows(local, which)
    if which and not found:
        raise ValueError(f"no entry matches {which!r}")
    return [listed for listed, stored in sorted(found, key=lambda item: not item[1].is_segment)]


def _apply(
    action: Callable[[Listed], bool],
    entries: Sequence[Listed],
    verb: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """`action` returns whether there was anything to do."""
    done, skipped = [], {}
    for listed in progress(entries, f"{verb.title()}ing", slow=True):
        try:
            if action(listed):
                done.append(listed)
        except _Skipped as cause:
            skipped[listed] = str(cause)
    if as_json:
        problems = [facts(listed) | {"problem": cause} for listed, cause in skipped.items()]
        print_json({"dry_run": dry_run, f"{verb}ed": list(map(facts, done)), "skipped": problems})
    else:
        for listed in done if dry_run else ():
            print_line(f"{listed.address.key}  {size(listed.size):>9}")
        print_line(f"{f'Would {verb}' if dry_run else f'{verb.title()}ed'} {total(done)}")
        for problem, number in collections.Counter(skipped.values()).items():
            print_line(f"Skipped {count(number, 'entry')}: {problem}")
    sys.exit(DIFFERENT if skipped else SAME)
