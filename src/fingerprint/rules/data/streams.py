"""An `IterableDataset`, by its sources and its steps, and not by how far it has been read.

Each pass starts afresh, or from the place that `load_state_dict` gave, which counts.
"""

from __future__ import annotations

import os
import types
from collections.abc import Iterator
from typing import Any

import datasets
from datasets.utils.track import TrackedIterableFromGenerator

from ...hashing import kinds
from ...hashing.node import Deferred, Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..files import File
from ..instances import described
from ..reading import reader, required, state_of
from .datasets import shown_info

_OF_THE_LAST_PASS = frozenset(
    "_state_dict _original_state_dict _interleaved _owned_loops_and_tasks decoding_pool".split()
)
_ACCESS = frozenset({"_IterableDataset__hffs_cache", "_token_per_repo_id", "token_per_repo_id"})
# Where a builder would write, and names that it makes from its files' paths and times.
_BUILDERS_PLACES = frozenset(
    "hash config_id config_kwargs base_path token dl_manager _fs _cache_dir _cache_dir_root "
    "_cache_downloaded_dir _legacy_relative_data_dir _output_dir".split()
)
# The other builders can put a file's path into its rows.
_READS_ONLY_CONTENT = ("Arrow", "Csv", "Json", "Parquet", "Text")


def _without(value: Any, names: frozenset[str]) -> dict[str, Any]:
    return {name: part for name, part in state_of(value).items() if name not in names}


@rule(datasets.IterableDataset)
def stream(value: Any, scope: Scope) -> Node:
    state = _without(value, _OF_THE_LAST_PASS | _ACCESS | {"_split"})
    info = required(state, "_info")
    state["_info"] = info.features
    state["_epoch"] = int(required(state, "_epoch"))  # a tensor, once torch has been imported
    return described(value, state, hides={**shown_info(info), "state_dict": reader("_state_dict")})


@rule("datasets._BaseExamplesIterable")
def step(value: Any, scope: Scope) -> Node:
    state = _without(value, _OF_THE_LAST_PASS | _ACCESS)
    for name in state.keys() & {"generate_examples_fn", "generate_tables_fn"}:
        builder = _builder_of(state[name])
        if builder is not None and getattr(builder.config, "data_files", None):
            state["kwargs"] = _sources(required(state, "kwargs"), _shows_paths(builder))
    for name, part in state.items():
        if (builder := _builder_of(part)) is not None:
            parts = {"": part.__func__, "builder": Deferred(_builder, builder)}
            state[name] = labelled("builder's method", parts)
    return described(value, state)


def _builder_of(method: Any) -> Any:
    is_bound = type(method) is types.MethodType
    owner = method.__self__ if is_bound else None
    return owner if isinstance(owner, datasets.DatasetBuilder) else None


def _shows_paths(builder: Any) -> bool:
    cls = type(builder)
    is_packaged = cls.__module__.startswith("datasets.packaged_modules.")
    # Json adds this column to the traces of agents.
    has_column = "file_path" in (builder.info.features or ())
    return has_column or not (is_packaged and cls.__name__ in _READS_ONLY_CONTENT)


def _builder(builder: Any, detail: None, scope: Scope) -> Node:
    state = _without(builder, _BUILDERS_PLACES)
    config = state_of(builder.config)
    config.pop("data_dir", None)
    # The files that a stream reads are among its arguments. Only here have remote ones a version.
    config["data_files"] = sorted(_versions(config.get("data_files") or {}), key=str)
    state |= {"config": described(builder.config, config), "info": builder.info.features}
    return described(builder, state)


def _versions(data_files: Any) -> Iterator[tuple[str, Any]]:
    for files in data_files.values():
        for name, version in zip(files, files.origin_metadata, strict=True):
            if not os.path.exists(_outermost(name)):
                yield name, version


def _outermost(name: str) -> str:
    """The archive in "zip://rows.csv::all.zip"."""
    return name.rpartition("::")[2].removeprefix("file://")


def _sources(value: Any, with_paths: bool) -> Any:
    """A builder's arguments, with the content of each local file that they name."""
    if isinstance(value, str) and os.path.isabs(path := _outermost(value)) and os.path.exists(path):
        # The name says how the file is compressed, and which member of an archive is meant.
        name = value if with_paths else value.replace(os.path.dirname(path), "")
        return labelled(kinds.PATH, {"": str(name), "content": File(path)})
    if isinstance(value, TrackedIterableFromGenerator):
        return type(value), value.generator, _sources(value.args, with_paths)
    if isinstance(value, list):  # its own `__iter__` notes the last item
        return [_sources(item, with_paths) for item in list.__iter__(value)]
    if type(value) is tuple:
        return tuple(_sources(item, with_paths) for item in value)
    if type(value) is dict:
        return {name: _sources(item, with_paths) for name, item in value.items()}
    return value
