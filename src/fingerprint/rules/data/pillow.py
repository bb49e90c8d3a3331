"""Pillow images, by their pixels."""

from __future__ import annotations

from typing import Any

from ...hashing.errors import UnhashableError
from ...hashing.node import Node, record
from ...hashing.registry import rule
from ...hashing.stream import WINDOW, Stream
from ...hashing.walk import Scope
from ..code.libraries import library_of_class
from ..instances import with_attributes
from ..state import state_of

_SOURCE = {
    "format": lambda image: image.format,
    "filename": lambda image: getattr(image, "filename", None),
}


@rule("PIL.Image")
def image(value: Any, scope: Scope) -> Any:
    value.load()  # as any use of the pixels does
    width, height = value.size
    stream, rows = Stream(), max(1, WINDOW // (4 * width + 1))
    for top in range(0, height if width else 0, rows):
        stream.write(value.crop((0, top, width, min(top + rows, height))).tobytes())
    parts = {
        ".mode": value.mode,
        ".size": value.size,
        ".palette": value.getpalette(None) if value.mode in ("P", "PA") else None,
        ".info": dict(sorted(value.info.items(), key=lambda item: str(item[0]))),
        "": Node("values", data=stream.digest()),
    }
    if getattr(value, "is_animated", False):
        parts["frames"] = [value.tell(), _all_frames(value)]
    if library_of_class(type(value)):
        return record("image", parts, public=frozenset({".mode"}), hides=_SOURCE)
    return with_attributes(value, (), record("image", parts))


def _all_frames(value: Any) -> Node:
    """The other frames are still in the file, and seeking to them would change the image."""
    file = state_of(value).get("_fp") or value.fp
    if file is None:
        raise UnhashableError("its other frames are in a file that has been closed")
    stream, position = Stream(), file.tell()
    file.seek(0)
    while block := file.read(WINDOW):
        stream.write(block)
    file.seek(position)
    return Node("values", data=stream.digest())
