"""The format of a cache entry, which docs/formats.md describes."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import struct
from typing import Any, BinaryIO

from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from ..hashing.stream import WINDOW
from .layout import ROWS_FILE, Address, Shelf, owner_of_rows
from .settings import secret

_TRAILER = struct.Struct("<Q16s32s")  # the header's length, checksum and signature
_UNSIGNED = bytes(32)
_SMALL_PICKLE = 1 << 16
_LARGEST_HEADER = 64 << 20
_NO_ARGUMENT = re.compile(r"|self|cls|class of \w+|function name|version=|depends=")
_to_json = json.JSONEncoder(check_circular=False).encode
_parse_json = json.JSONDecoder().raw_decode

Header = dict[str, Any]


class DamagedError(Exception):
    """An entry that must not be used."""


def _magic(address: Address) -> bytes:
    return b"fingerprint entry 2\n" if address.variant else b"fingerprint entry 1\n"


def sign(message: bytes, key: bytes | None) -> bytes:
    return hmac.digest(key, message, "sha256") if key else _UNSIGNED


class Checksums:
    """xxh3 against accidents, and SHA-256 for a signature to vouch for."""

    def __init__(self, signed: bool) -> None:
        self.size = 0
        self._xxh3 = xxh3_128()
        self._sha256 = hashlib.sha256() if signed else None

    def update(self, data: Any) -> None:
        self.size += memoryview(data).nbytes
        self._xxh3.update(data)
        if self._sha256:
            self._sha256.update(data)

    def read(self, file: BinaryIO, size: int | None = None) -> Checksums:
        while block := file.read(WINDOW if size is None else min(WINDOW, size - self.size)):
            self.update(block)
        return self

    def result(self) -> dict[str, Any]:
        sums = {"size": self.size, "xxh3": self._xxh3.hexdigest()}
        if self._sha256:
            sums["sha256"] = self._sha256.hexdigest()
        return sums

    def check(self, expected: dict[str, Any], what: str) -> None:
        if not self.result().items() <= expected.items():
            raise DamagedError(f"{what} does not match its checksum")


class Writer:
    """Writes sections one after another, then the header that describes them."""

    def __init__(self, file: BinaryIO, address: Address) -> None:
        self._file, self._address = file, address
        self._secret = secret()
        self._body = Checksums(bool(self._secret))
        self._sizes: list[int] = []
        self._ended = 0
        file.write(_magic(address))

    def write(self, data: Any) -> None:
        self._body.update(data)
        self._file.write(data)

    def end_section(self) -> None:
        self._sizes.append(self._body.size - self._ended)
        self._ended = self._body.size

    def finish(self, fields: Header) -> Header:
        body = self._body.result()
        header = fields | {"key": self._address.key, "sections": self._sizes, "body": body}
        if self._address.variant:
            header["variant"] = self._address.variant
        text = _to_json(header).encode()
        if len(text) > _LARGEST_HEADER:
            raise OSError(f"the record of what it read is larger than {_LARGEST_HEADER >> 20} MiB")
        signature = sign(_magic(self._address) + text, self._secret)
        self._file.write(text + _TRAILER.pack(len(text), xxh3_128_digest(text), signature))
        return header


def read_header(file: BinaryIO, address: Address, signed_with: bytes | None = None) -> Header:
    """Check and parse the header, and leave the file at the first section."""
    magic = _magic(address)
    size = file.seek(0, os.SEEK_END) - _TRAILER.size
    if size < len(magic):
        raise DamagedError("it is truncated")
    file.seek(size)
    length, checksum, signature = _TRAILER.unpack(file.read(_TRAILER.size))
    if length > min(size - len(magic), _LARGEST_HEADER):
        raise DamagedError("it is truncated")
    file.seek(size - length)
    text = file.read(length)
    file.seek(0)
    if file.read(len(magic)) != magic or xxh3_128_digest(text) != checksum:
        raise DamagedError("its header does not match its checksum")
    if signed_with and not hmac.compare_digest(signature, sign(magic + text, signed_with)):
        raise DamagedError(
            "it is not signed" if signature == _UNSIGNED else "its signature is wrong"
        )
    try:
        header: Header = _parse_json(text.decode())[0]
        sections = header["sections"]
        if not (
            len(magic) + sum(sections) + length == size
            and min(sections) >= 0
            and len(sections) >= 2
            and (signature != _UNSIGNED) == ("sha256" in header["body"])
            and (not header["files"] or all(map(ROWS_FILE.fullmatch, header["files"])))
            and ("borrowed" not in header or all(map(owner_of_rows, header["borrowed"])))
            and type(header["function"]) is str
            and type(header["parts"]) is dict
            and type(header["created"]) is float
        ):
            raise DamagedError("its header does not describe it")
        if (header["key"], header.get("variant", "")) != (address.key, address.variant):
            raise DamagedError("it belongs to another key")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedError("its header cannot be read") from error
    return header


def read_sections(file: BinaryIO, header: Header, signed: bool) -> tuple[bytes, list[bytearray]]:
    """The pickle and its buffers, checked. Arrays will live in these very buffers."""
    snapshot_size, pickle_size, *buffer_sizes = header["sections"]
    if not signed and not buffer_sizes and pickle_size < _SMALL_PICKLE:  # most hits
        whole = file.read(snapshot_size + pickle_size)
        if xxh3_128_hexdigest(whole) != header["body"].get("xxh3"):
            raise DamagedError("its content does not match its checksum")
        return whole[snapshot_size:], []
    body, buffers = Checksums(signed), []
    body.update(file.read(snapshot_size))
    pickled = file.read(pickle_size)
    body.update(pickled)
    for size in buffer_sizes:
        buffer = bytearray(size)
        buffers.append(buffer)
        file.readinto(buffer)  # type: ignore[attr-defined]
        body.update(buffer)
    body.check(header["body"], "its content")
    return pickled, buffers


def check_body(file: BinaryIO, address: Address) -> Header:
    """Check a whole entry without keeping any of it."""
    signed_with = secret()
    header = read_header(file, address, signed_with)
    body = Checksums(bool(signed_with)).read(file, sum(header["sections"]))
    body.check(header["body"], "its content")
    return header


def check_rows(file: BinaryIO, expected: dict[str, Any]) -> None:
    Checksums(bool(secret())).read(file).check(expected, "a file of its rows")


def rows_of(address: Address, header: Header) -> dict[str, Any]:
    """The checksums of the Arrow files that an entry needs, by their names in the store."""
    own = {f"{address.data}/{name}": sums for name, sums in header["files"].items()}
    return own | dict(header.get("borrowed", {}))


def lenders(header: Header) -> list[Address]:
    """The other entries whose Arrow files this one uses."""
    if "borrowed" not in header:
        return []
    owners = map(owner_of_rows, header["borrowed"])
    return list(dict.fromkeys(owner for owner in owners if owner))


def arguments_of(parts: dict[str, str]) -> str:
    """A digest of those parts of a call that its caller chose, as against its code and state."""
    given = [part for label, part in parts.items() if not _NO_ARGUMENT.fullmatch(label)]
    return xxh3_64_hexdigest(ascii(given).encode())


def clues(header: Header) -> list[str]:
    """The digests by which similar calls are found, the most telling first."""
    parts = header["parts"]
    found = [arguments_of(parts), header.get("without files"), *parts.values()]
    return [clue[:16] for clue in found if type(clue) is str and clue.isalnum()]


def files_in_use(shelf: Shelf, address: Address) -> set[str]:
    try:
        with shelf.open(address.entry) as file:
            return set(read_header(file, address)["files"])
    except (FileNotFoundError, NotADirectoryError, DamagedError):
        return set()
