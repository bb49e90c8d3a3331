"""Signs entries that are already in a local store."""

from __future__ import annotations

from typing import Any, BinaryIO

from ..hashing.stream import WINDOW
from .entry import Checksums, DamagedError, Writer, read_header, rows_of
from .layout import Address
from .local import LocalStore
from .settings import secret
from .turns import Turn


def is_signed(local: LocalStore, address: Address) -> bool:
    """Whether it has today's secret's signature. Without a secret, any sound header will do."""
    try:
        with local.open(address.entry) as file:
            read_header(file, address, secret())
    except DamagedError:
        return False
    return True


def sign(local: LocalStore, address: Address, fetched_too: bool) -> None:
    """Check an entry, and write it again with a signature. Its sections stay byte for byte.

    Raises DamagedError or OSError, and then leaves it as it was.
    """
    turn = Turn(local, Address(address.group, address.key), "", frozenset())
    if next(turn.waits(), None) is not None:
        raise BlockingIOError("it is being computed")
    with turn, local.open(address.entry) as old:
        if turn.trouble:
            raise turn.trouble
        if not fetched_too and local.was_fetched(address):  # since it was chosen
            raise PermissionError("it came from a shared store")
        with open(turn.file, "wb") as new:
            _copy_signed(local, address, old, new)
        old.close()  # Windows replaces no open file
        local.rewrite(address, turn.file)


def _copy_signed(local: LocalStore, address: Address, old: BinaryIO, new: BinaryIO) -> None:
    header = read_header(old, address)
    writer, body = Writer(new, address), Checksums(signed=False)
    for size in header["sections"]:
        for start in range(0, size, WINDOW):
            block = old.read(min(WINDOW, size - start))
            body.update(block)
            writer.write(block)
        writer.end_section()
    body.check(header["body"], "its content")
    rows = {name: _signed(local, name, sums) for name, sums in rows_of(address, header).items()}
    header["files"] = {name: rows[f"{address.data}/{name}"] for name in header["files"]}
    if "borrowed" in header:
        header["borrowed"] = {name: rows[name] for name in header["borrowed"]}
    writer.finish(header)


def _signed(local: LocalStore, name: str, expected: dict[str, Any]) -> dict[str, Any]:
    with local.open(name) as file:
        sums = Checksums(signed=True).read(file).result()
    if not expected.items() <= sums.items():
        raise DamagedError("a file of its rows does not match its checksum")
    return sums
