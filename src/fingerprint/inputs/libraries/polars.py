"""polars reads and writes in Rust."""

from __future__ import annotations

from typing import Any

from ..taps import reads, tap, writes

_FORMATS = "avro csv delta excel ipc ipc_stream json lines ndjson ods parquet".split()


def _polars(polars: Any) -> None:
    for name in _FORMATS:
        tap(polars, f"read_{name} scan_{name} read_{name}_schema read_{name}_metadata", reads)
        tap(polars.DataFrame, f"write_{name}", writes)
        tap(polars.LazyFrame, f"sink_{name}", writes)
    tap(polars, "read_csv_batched", reads)


ON_IMPORT = {"polars": _polars}
