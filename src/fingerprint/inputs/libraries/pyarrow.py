"""pyarrow, through which pandas reads Parquet, Feather and ORC."""

from __future__ import annotations

from typing import Any

from ..taps import reads, reads_anywhere, tap, writes, writes_second
from .readers import names


def _core(pyarrow: Any) -> None:
    # Every path passes through one of these two, whether it is to be read or written.
    tap(pyarrow.util, "_stringify_path", names)
    tap(pyarrow.lib, "encode_file_path", names)
    tap(pyarrow.ipc, "open_file open_stream", reads)
    tap(pyarrow.ipc, "new_file new_stream", writes)


def _parquet(module: Any) -> None:
    tap(module, "read_table read_schema read_metadata", reads_anywhere)
    tap(module.ParquetFile, "__init__", reads)
    tap(module.ParquetDataset, "__init__", reads)
    tap(module.ParquetWriter, "__init__", writes)


def _dataset(module: Any) -> None:
    tap(module, "dataset", reads_anywhere)
    tap(module, "write_dataset", writes_second("base_dir"))


def _csv(module: Any) -> None:
    tap(module, "read_csv open_csv", reads)
    tap(module, "write_csv", writes_second("output_file"))


def _feather(module: Any) -> None:
    tap(module, "read_table", reads)
    tap(module, "write_feather", writes_second("dest"))


def _orc(module: Any) -> None:
    tap(module.ORCFile, "__init__", reads)
    tap(module.ORCWriter, "__init__", writes)


ON_IMPORT = {
    "pyarrow": _core,
    "pyarrow.parquet": _parquet,
    "pyarrow.dataset": _dataset,
    "pyarrow.csv": _csv,
    "pyarrow.json": lambda module: tap(module, "read_json open_json", reads),
    "pyarrow.feather": _feather,
    "pyarrow.orc": _orc,
}
