"""DuckDB and polars take their paths as arguments, and inside SQL."""

from __future__ import annotations

import os
import re
from typing import Any

from ...rules.files import root_of
from ..callers import paths_in
from ..events import NAMED
from ..reporting import Reporter
from ..taps import Arguments, reads, reads_anywhere, tap, writes

# A quoted text, or a file's bare name after FROM or JOIN. "TO" marks what COPY writes.
_TEXT = re.compile(
    r"""(\bto\s+)?(?:'((?:[^']|'')*)'|"([^"]*)")|\b(?:from|join)\s+(\w+(?:\.\w+)+)""", re.IGNORECASE
)
_FILE_NAME = re.compile(r"[^\s@]*\.[A-Za-z]\w{1,9}")
_FORMATS = "avro csv delta excel iceberg ipc ipc_stream json lance lines ndjson ods parquet"


def _queried(reporter: Reporter, arguments: Arguments) -> None:
    texts = [*paths_in([*arguments.positional, *arguments.named.values()], depth=3)]
    for text in texts[:1000]:  # the rest are rows to insert
        _value(reporter, text)
        for target, single, double, bare in _TEXT.findall(text):
            path = single.replace("''", "'") or double or bare
            if target and re.search(r"\bcopy\b", text, re.IGNORECASE):
                reporter.write_all(path)
            else:
                _value(reporter, path, surely_a_path=not bare)


def _value(reporter: Reporter, text: str, surely_a_path: bool = True) -> None:
    """Most texts in a query are data, which must not get into a record."""
    looks_like_file = _FILE_NAME.fullmatch(text)
    if root_of(text) != text:
        if looks_like_file or ("/" in text and os.path.isdir(root_of(text))):
            reporter.read_all(text, NAMED)
    elif os.path.isfile(os.path.expanduser(text)):
        reporter.name(text)
        if os.path.exists(f"{text}.wal"):  # a database that is attached
            reporter.name(f"{text}.wal")
    elif os.path.isdir(text) and text.strip("./"):
        reporter.name(text)
    elif looks_like_file and surely_a_path:
        reporter.name(text, if_absent=None)


def _connected(reporter: Reporter, arguments: Arguments) -> None:
    for path in paths_in(arguments.get(0, "database")):
        if not path.startswith(":"):
            reporter.name(path)
            reporter.name(f"{path}.wal")


def _duckdb(duckdb: Any) -> None:
    tap(duckdb, "connect", _connected)
    for owner in (duckdb, duckdb.DuckDBPyConnection):
        tap(owner, "execute executemany sql query from_query", _queried, frames_of="duckdb")
        tap(owner, "table table_function", _queried, frames_of="duckdb")
        tap(owner, "read_csv from_csv_auto read_json read_parquet from_parquet", reads)
    tap(duckdb.DuckDBPyRelation, "to_csv write_csv to_parquet write_parquet", writes)


def _polars(polars: Any) -> None:
    for name in _FORMATS.split():
        tap(
            polars,
            f"read_{name} scan_{name} read_{name}_schema read_{name}_metadata",
            reads_anywhere,
        )
        tap(polars.DataFrame, f"write_{name}", writes)
        tap(polars.LazyFrame, f"sink_{name}", writes)
    tap(polars, "read_csv_batched", reads)
    tap(polars.SQLContext, "execute", _queried)  # which `pl.sql` and the frames' `sql` call


ON_IMPORT = {"duckdb": _duckdb, "polars": _polars}
