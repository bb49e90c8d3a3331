"""Reading headers, checking entries and choosing what to prune. Nothing here unpickles."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..explain.snapshot import LARGEST_FILE, Snapshot, SnapshotError, loads
from ..hashing import kinds
from .entry import DamagedError, Header, check_body, check_rows, lenders, read_header, rows_of
from .layout import Address, Listed, Shelf
from .local import LocalStore


class Stored(NamedTuple):
    """An entry as upkeep sees it: where it lies, and its header."""

    shelf: Shelf
    address: Address
    header: Header  # empty if it is damaged

    @property
    def function(self) -> str:
        return str(self.header.get("function", self.address.group.removeprefix("fn-")))

    @property
    def created(self) -> float:
        return float(self.header.get("created", 0.0))

    @property
    def seconds(self) -> float | None:
        """How long it took to compute, if that is known."""
        seconds = self.header.get("seconds")
        return seconds if type(seconds) is float else None

    @property
    def is_call(self) -> bool:
        """Whether it holds the result of a whole call, and so a snapshot."""
        return bool(self.header) and self.header["sections"][0] > 0

    @property
    def is_segment(self) -> bool:
        return "segment" in self.header

    @property
    def rows_key(self) -> Address | None:
        """For a segment or a step's whole result, the key of the step's segments."""
        key = self.address.key if self.is_segment else self._field("step").get("key")
        return Address(self.address.group, key) if type(key) is str else None

    @property
    def whole_key(self) -> Address | None:
        """For a segment of release 0.2, the key of the whole result, which does not name it."""
        key = self._field("segment").get("whole")
        return Address(self.address.group, key) if type(key) is str else None

    @property
    def rows(self) -> int | None:
        """How many a segment or a step's whole result holds. Release 0.2 did not say."""
        rows = self._field("segment" if self.is_segment else "step").get("rows")
        return rows if type(rows) is int else None

    @property
    def notice(self) -> str:
        """Why its step reuses rows only in order, or not at all."""
        return str(self.header.get("notice") or "")

    def _field(self, name: str) -> Header:
        found = self.header.get(name)
        return found if type(found) is dict else {}

    @property
    def is_old(self) -> bool:
        """Whether it, or a result that went into it, was stored before inputs were watched."""
        unwatched = self.is_call and not self.header.get("watched")
        return unwatched or bool(self.header.get("used old"))


def with_headers(shelf: Shelf, addresses: Iterable[Address]) -> Iterator[Stored]:
    for address in addresses:
        try:
            with shelf.open(address.entry) as file:
                header = read_header(file, address)
        except (FileNotFoundError, NotADirectoryError):  # pruned meanwhile
            continue
        except DamagedError:
            header = {}
        yield Stored(shelf, address, header)


def snapshot_of(stored: Stored) -> Snapshot:
    """With its text and code, if this user had them kept."""
    shelf, address = stored.shelf, stored.address
    if isinstance(shelf, LocalStore):
        with contextlib.suppress(OSError, SnapshotError), shelf.open(address.values) as file:
            return loads(file.read(LARGEST_FILE + 1), address.values)
    with shelf.open(address.entry) as file:
        size = read_header(file, address)["sections"][0]
        return loads(file.read(min(size, LARGEST_FILE + 1)), address.entry)


def damage(shelf: Shelf, address: Address) -> str | None:
    """Read all of an entry. Returns what is wrong with it, if anything."""
    try:
        with shelf.open(address.entry) as file:
            header = check_body(file, address)
        for name, expected in header["files"].items():
            with shelf.open(f"{address.data}/{name}") as file:
                check_rows(file, expected)
    except FileNotFoundError:  # no damage if it was pruned meanwhile
        return "its rows are missing" if any(with_headers(shelf, [address])) else None
    except DamagedError as error:
        return str(error)
    return None


def fault(shelf: Shelf, address: Address) -> str | None:
    """What keeps an entry from being served: damage, or the loss of rows that it borrows."""
    if problem := damage(shelf, address):
        return problem
    if address.variant and not all(map(_is_whole, with_headers(shelf, [address]))):
        return "some of its rows have been pruned"
    return None


def _is_whole(stored: Stored) -> bool:
    lent: Header = {}
    for lender in with_headers(stored.shelf, lenders(stored.header)):
        if lender.header:
            lent |= rows_of(lender.address, lender.header)
    return all(name in lent for name in stored.header.get("borrowed", ()))


def surplus(
    entries: Sequence[Listed],
    max_size: int | None,
    max_age: float | None,
    max_count: int | None = None,
) -> list[Listed]:
    """The entries to prune, least recently used first."""
    total, now = sum(listed.size for listed in entries), time.time()
    chosen: list[Listed] = []
    for listed in sorted(entries, key=lambda listed: listed.used):
        too_old = max_age is not None and now - listed.used > max_age
        too_large = max_size is not None and total > max_size
        too_many = max_count is not None and len(entries) - len(chosen) > max_count
        if too_old or too_large or too_many:
            chosen.append(listed)
            total -= listed.size
    return chosen


def with_borrowers(shelf: Shelf, entries: Sequence[Listed], chosen: list[Listed]) -> list[Listed]:
    """The chosen entries, and those that are of no use without them."""
    going = {listed.address for listed in chosen}
    groups = {address.group for address in going}
    staying = {
        listed.address: listed
        for listed in entries
        if listed.address.variant and listed.address.group in groups and listed.address not in going
    }
    useless = (
        stored for stored in with_headers(shelf, staying) if going & set(lenders(stored.header))
    )
    return [staying[stored.address] for stored in useless] + chosen


def edited(shelf: Shelf, entries: Sequence[Listed]) -> list[Listed]:
    """The entries whose code differs from that of their function's last used entry."""
    latest_first = {
        listed.address: listed for listed in sorted(entries, key=lambda listed: -listed.used)
    }
    current: dict[tuple[str, str], dict[str, set[str]]] = {}
    chosen: set[Address] = set()
    lent_to_chosen: set[Address] = set()
    lent_to_others: set[Address] = set()
    for stored in with_headers(shelf, latest_first):
        outdated = False
        # Lambdas share one name, so one cannot be told from an edit of another.
        if stored.is_call and not stored.function.endswith("<lambda>"):
            with contextlib.suppress(FileNotFoundError, DamagedError, SnapshotError):
                snapshot = snapshot_of(stored)
                code = _code_by_name(snapshot)
                now = current.setdefault((stored.function, snapshot._python), code)
                outdated = any(code[name].isdisjoint(now[name]) for name in code.keys() & now)
        if outdated:
            chosen.add(stored.address)
            lent_to_chosen.update(lenders(stored.header))
        else:
            lent_to_others.update(lenders(stored.header))
    chosen |= lent_to_chosen - lent_to_others
    return [listed for address, listed in latest_first.items() if address in chosen]


def _code_by_name(snapshot: Snapshot) -> dict[str, set[str]]:
    found = collections.defaultdict(set)
    for node in snapshot._nodes:
        if node.kind == kinds.FUNCTION and node.parts and not node.name.endswith("<lambda>"):
            code = node.parts[0]
            if isinstance(code, int):
                found[node.name].add(snapshot._nodes[code].digest)
    return dict(found)
