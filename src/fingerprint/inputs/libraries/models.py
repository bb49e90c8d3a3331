"""Weights and vocabularies that native code loads and saves."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from ..callers import paths_in
from ..context import live
from ..reporting import Reporter, notice
from ..taps import Arguments, reads, tap, writes, writes_second


def _safetensors(module: Any) -> None:
    # The class opens the file in its native __new__, and is then given the same arguments here.
    def opened(self: Any, *args: Any, **kwargs: Any) -> None:
        if live:
            path = Arguments(args, kwargs).get(0, "filename")
            notice(lambda reporter: reporter.read_all(path), sys._getframe(1))

    module.safe_open.__init__ = opened


def _safetensors_for(framework: Any) -> None:
    tap(framework, "load_file", reads)
    tap(framework, "save_file", writes_second("filename"))


def _reads_any(reporter: Reporter, arguments: Arguments) -> None:
    for path in paths_in([*arguments.positional, *arguments.named.values()], depth=2):
        if os.path.isfile(path):
            reporter.read(path)


def _saved_model(reporter: Reporter, arguments: Arguments) -> None:
    for folder in paths_in(arguments.get(0, "folder")):
        reporter.name(folder)


def _tokenizers(module: Any) -> None:
    tap(module.Tokenizer, "from_file train", reads)
    tap(module.Tokenizer, "save", writes)
    for model in (module.models.BPE, module.models.WordLevel, module.models.WordPiece):
        tap(model, "from_file read_file", _reads_any)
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


def _torch(torch: Any) -> None:
    tap(torch.serialization, "save", writes_second("f"))
    tap(torch.jit, "load", reads)
    tap(torch.jit, "save", writes_second("f"))


def _hdf5(reporter: Reporter, arguments: Arguments) -> None:
    for path in paths_in(arguments.first):
        mode = arguments.named.get("mode")
        if mode == "r":
            reporter.read(path)
        elif mode == "w":
            reporter.write(path)
        else:
            reporter.name(path)


ON_IMPORT = {
    "safetensors": _safetensors,
    **{f"safetensors.{name}": _safetensors_for for name in ("torch", "numpy", "flax")},
    "tokenizers": _tokenizers,
    "sentencepiece": _sentencepiece,
    "torch": _torch,
    "onnxruntime": lambda module: tap(module.InferenceSession, "__init__", reads),
    "h5py": lambda module: tap(module.File, "__init__", _hdf5),
}
