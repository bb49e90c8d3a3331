"""Weights and vocabularies whose readers need more than a line of the table."""

from __future__ import annotations

import mmap
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from ..callers import paths_in
from ..context import live
from ..reporting import Reporter, notice
from ..taps import Arguments, reads, tap, wrap, writes
from .readers import names_all


def _safetensors(module: Any) -> None:
    # The class opens the file in its native __new__, and is then given the same arguments here.
    def opened(self: Any, *args: Any, **kwargs: Any) -> None:
        if live:
            path = Arguments(args, kwargs).get(0, "filename")
            notice(lambda reporter: reporter.read_all(path), sys._getframe(1))

    module.safe_open.__init__ = opened


def _saved_model(reporter: Reporter, arguments: Arguments) -> None:
    for folder in paths_in(arguments.get(0, "folder")):
        reporter.name(folder)


def _tokenizers(module: Any) -> None:
    tap(module.Tokenizer, "from_file train", reads)
    tap(module.Tokenizer, "save", writes)
    for model in (module.models.BPE, module.models.WordLevel, module.models.WordPiece):
        tap(model, "from_file read_file", names_all)
    tap(module.models.Model, "save", _saved_model)


def _trained(reporter: Reporter, arguments: Arguments) -> None:
    flags = arguments.first if isinstance(arguments.first, str) else ""
    options = dict(re.findall(r"--(\w+)=(\S+)", flags)) | arguments.named
    for paths in paths_in(options.get("input")):
        reporter.read_all(paths.split(","))
    for prefix in paths_in(options.get("model_prefix")):
        reporter.write_all([f"{prefix}.model", f"{prefix}.vocab"])


def _sentencepiece(module: Any) -> None:
    tap(module.SentencePieceProcessor, "LoadFromFile", reads)
    tap(module.SentencePieceTrainer, "Train", _trained)


def _hdf5(module: Any) -> None:
    @wrap(module.Group, "__getitem__")
    def get(method: Callable[..., Any], group: Any, name: Any) -> Any:
        found = method(group, name)
        notice(_reached, sys._getframe(), group, found)
        return found


def _reached(reporter: Reporter, group: Any, found: Any) -> None:
    """An external link leads into another file, and a virtual dataset is made of several."""
    if found.id.fileno != group.id.fileno:
        reporter.name(found.file.filename)
    if getattr(found, "is_virtual", False):
        folder = os.path.dirname(found.file.filename)
        for name in {source.file_name for source in found.virtual_sources()} - {"."}:
            reporter.name(os.path.join(folder, name))
            reporter.name(name)  # HDF5 looks in the working directory too


def _session(reporter: Reporter, arguments: Arguments) -> None:
    from ...rules.models.onnxruntime import _external_files

    for path in paths_in(arguments.first):
        reporter.read(path)
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for name in _external_files(data):
                reporter.read(os.path.join(os.path.dirname(path), name))


ON_IMPORT = {
    "safetensors": _safetensors,
    "tokenizers": _tokenizers,
    "sentencepiece": _sentencepiece,
    "onnxruntime": lambda module: tap(module.InferenceSession, "__init__", _session),
    "h5py._hl.group": _hdf5,
}
