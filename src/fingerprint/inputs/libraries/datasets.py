"""datasets answers from a cache of its own, and then opens none of the user's files."""

from __future__ import annotations

import os
from typing import Any

from ...rules.remote import Address, address_in, is_url
from .. import remote
from ..callers import opaque, paths_in
from ..events import PRESENCE, PROBED
from ..reporting import Reporter
from ..taps import Arguments, tap, writes


def _loaded(reporter: Reporter, arguments: Arguments) -> None:
    from datasets.packaged_modules import _PACKAGED_DATASETS_MODULES

    path, options = os.fsdecode(arguments.first), arguments.named
    _read_urls(reporter, options.get("data_files"), options.get("storage_options"))
    root = ""
    if path not in _PACKAGED_DATASETS_MODULES:
        reporter.read(path, PRESENCE, PROBED)
        if not os.path.exists(path):  # it is on the hub
            return
        root = path
    folder = os.path.join(root, options.get("data_dir") or "")
    patterns = [
        os.path.join(folder, os.path.expanduser(pattern.rpartition("::")[2]))
        for pattern in paths_in(options.get("data_files"))
        if "://" not in pattern.rpartition("::")[2]
    ]
    reporter.read_all(patterns if options.get("data_files") else folder or ".")


def _read_urls(reporter: Reporter, urls: Any, options: Any) -> None:
    import fsspec

    for url in filter(is_url, (text.rpartition("::")[2] for text in paths_in(urls))):
        address = Address(url, {})
        if options:
            own = options.get(url.partition("://")[0], options)  # they may be listed by protocol
            address = address_in(*fsspec.core.url_to_fs(url, **own))
        for event in remote.readings(address):
            reporter.send(event)


def _read(reporter: Reporter, arguments: Arguments) -> None:
    reporter.read_all(arguments.first)
    _read_urls(reporter, arguments.first, arguments.named.get("storage_options"))


def _load(module: Any) -> None:
    tap(module, "load_dataset", _loaded)
    tap(module, "load_from_disk", _read)
    opaque.update((module.__name__, name) for name in ("load_dataset", "load_from_disk"))


def _follow(cls: type) -> None:
    readers = "load_from_disk from_file from_csv from_json from_parquet from_text"
    tap(cls, readers, _read)
    tap(cls, "save_to_disk", writes)
    opaque.update((cls.__module__, name) for name in [*readers.split(), "save_to_disk"])


ON_IMPORT = {
    "datasets.load": _load,
    "datasets.arrow_dataset": lambda module: _follow(module.Dataset),
    "datasets.dataset_dict": lambda module: _follow(module.DatasetDict),
}
