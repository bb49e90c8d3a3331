"""The native readers and writers that are given their file as an argument: a line for each."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from ..callers import paths_in
from ..events import FILE, PROBED
from ..reporting import Reporter
from ..taps import Arguments, Look, reads, tap, writes, writes_second


def opens(reporter: Reporter, arguments: Arguments) -> None:
    """A path and then a mode, as for `open`."""
    mode = str(arguments.get(1, "mode") or "r")
    if mode in ("r", "rb", "rs"):
        reads(reporter, arguments)
    elif mode[0] == "w" and mode != "w-":
        writes(reporter, arguments)
    else:
        names(reporter, arguments)


def names(reporter: Reporter, arguments: Arguments) -> None:
    """It may read the file, or write it."""
    for path in paths_in(arguments.first):
        reporter.name(path)


def names_all(reporter: Reporter, arguments: Arguments) -> None:
    """It takes several files, among other strings."""
    for path in paths_in([*arguments.positional, *arguments.named.values()], depth=2):
        if os.path.isfile(path):
            reporter.name(path)


def with_sidecars(look: Look, endings: str) -> Look:
    """Some formats are several files. An ending follows the stem, or with a + the whole name."""

    def both(reporter: Reporter, arguments: Arguments) -> None:
        look(reporter, arguments)
        for path in paths_in(arguments.first):
            for ending in endings.split():
                start = path if ending[0] == "+" else os.path.splitext(path)[0]
                reporter.read(start + ending.lstrip("+"), FILE, PROBED)

    return both


def _frames(reporter: Reporter, arguments: Arguments) -> None:
    """A video, or images that are numbered as in `frames/%04d.png`."""
    for path in paths_in(arguments.first):
        reporter.read_all(re.sub(r"%\d*d", "*", path) if not os.path.exists(path) else path)


def _lmdb(reporter: Reporter, arguments: Arguments) -> None:
    for path in paths_in(arguments.get(0, "path")):  # not the lock, which every reader changes
        is_folder = arguments.named.get("subdir", True)
        reporter.name(os.path.join(path, "data.mdb") if is_folder else path)


_RASTER = with_sidecars(opens, "+.aux.xml +.msk +.ovr .hdr .prj .tfw .wld")
_VECTOR = with_sidecars(reads, ".cpg .dbf .prj .shx")
_VOLUME = with_sidecars(reads, ".img .img.gz .raw .raw.gz .zraw")

# A module or a class in it, the members, and what a call to one does.
READERS: list[tuple[str, str, Look]] = [
    ("av", "open", opens),
    ("cv2", "imread imreadWithMetadata imreadanimation imreadmulti imcount", reads),
    ("cv2", "imwrite imwriteWithMetadata imwriteanimation imwritemulti", writes),
    ("cv2:VideoCapture", "__init__ open", _frames),
    ("cv2:VideoWriter", "__init__ open", writes),
    ("cv2:FileStorage", "__init__ open", names),
    ("cv2:CascadeClassifier", "__init__ load", reads),
    ("cv2:dnn", "readNet readNetFromCaffe readNetFromDarknet readNetFromONNX", names_all),
    ("cv2:dnn", "readNetFromTensorflow readNetFromTFLite", names_all),
    ("faiss", "read_index read_index_binary read_VectorTransform", reads),
    ("faiss", "write_index write_index_binary write_VectorTransform", writes_second()),
    ("fasttext", "load_model", reads),
    ("fasttext", "train_supervised train_unsupervised", names_all),
    ("fasttext:FastText._FastText", "save_model", writes),
    ("h5py:File", "__init__", opens),
    ("librosa.core.audio", "load get_samplerate stream", reads),
    ("lmdb", "open Environment", _lmdb),
    ("lxml.etree", "parse", reads),
    ("lxml.objectify", "parse", reads),
    ("netCDF4:Dataset", "__init__", opens),
    ("PIL.ImageFont:FreeTypeFont", "__init__", reads),
    ("pyogrio.core", "list_layers read_bounds read_info", _VECTOR),
    ("pyogrio.raw", "read open_arrow", _VECTOR),
    ("pyogrio.raw", "write", names),
    ("pypdfium2:PdfDocument", "__init__", reads),
    ("rasterio", "open", _RASTER),
    ("safetensors.flax", "load_file", reads),
    ("safetensors.flax", "save_file", writes_second("filename")),
    ("safetensors.numpy", "load_file", reads),
    ("safetensors.numpy", "save_file", writes_second("filename")),
    ("safetensors.torch", "load_file", reads),
    ("safetensors.torch", "save_file", writes_second("filename")),
    ("SimpleITK:ImageFileReader", "SetFileName", _VOLUME),
    ("SimpleITK:ImageSeriesReader", "SetFileNames", reads),
    ("SimpleITK:ImageSeriesReader", "GetGDCMSeriesFileNames GetGDCMSeriesIDs", reads),
    ("SimpleITK:ImageFileWriter", "SetFileName", writes),
    ("SimpleITK", "ReadTransform", reads),
    ("soundfile:SoundFile", "__init__", opens),
    ("torch", "from_file", names),
    ("torch:UntypedStorage", "from_file", names),
    ("torch:jit", "load", reads),
    ("torch:jit", "save", writes_second("f")),
    ("torch:serialization", "save", writes_second("f")),
    ("torchaudio", "load load_with_torchcodec info", reads),
    ("torchaudio", "save save_with_torchcodec", writes),
    ("torchcodec.decoders:AudioDecoder", "__init__", reads),
    ("torchcodec.decoders:VideoDecoder", "__init__", reads),
    ("torchcodec.encoders:AudioEncoder", "to_file", writes),
    ("torchcodec.encoders:VideoEncoder", "to_file", writes),
    ("torchvision.io", "read_file read_video read_video_timestamps", reads),
    ("torchvision.io", "write_file write_video", writes),
    ("torchvision.io:VideoReader", "__init__", reads),
]


def _follow(name: str, module: Any) -> None:
    for where, members, look in READERS:
        module_name, _, inside = where.partition(":")
        if module_name == name:
            owner = module
            for step in filter(None, inside.split(".")):
                owner = getattr(owner, step, None)
            if owner is not None:  # or this version of the library lacks it
                tap(owner, members, look)


ON_IMPORT: dict[str, Callable[[Any], None]] = {
    name: functools.partial(_follow, name)
    for name in {where.partition(":")[0] for where, _, _ in READERS}
}
