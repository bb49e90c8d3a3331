"""Pillow images, by their pixels."""

from __future__ import annotations

import io
from typing import Any

from PIL import Image

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.stream import WINDOW, Stream, digest_of
from ...hashing.walk import Scope
from ...origins.libraries import library_of_class
from ..instances import with_attributes
from ..reading import state_of, whole_content

_SOURCE = {
    "format": lambda image: image.format,
    "filename": lambda image: getattr(image, "filename", None),
    "quantization": lambda image: getattr(image, "quantization", None),
    "tag_v2": lambda image: dict(getattr(image, "tag_v2", {})),
    "getexif": lambda image: dict(getattr(image, "tag_v2", {})),  # the rest is in `info`
}


@rule(Image.Image)
def image(value: Any, scope: Scope) -> Any:
    animated = getattr(value, "is_animated", False)
    unread = bool(getattr(value, "tile", None))
    content = _file_content(value) if animated or unread else None
    if animated and content is None:
        raise UnhashableError("its other frames are in a file that has been closed")
    pixels = _twin(value, content) if unread and content else value
    pixels.load()
    width, height = pixels.size
    stream, rows = Stream(), max(1, WINDOW // (4 * width + 1))
    for top in range(0, height if width else 0, rows):
        stream.write(pixels.crop((0, top, width, min(top + rows, height))).tobytes())
    parts = {
        ".mode": pixels.mode,
        ".size": pixels.size,
        ".palette": pixels.getpalette(None) if pixels.mode in ("P", "PA") else None,
        ".info": dict(sorted((pixels.info | value.info).items(), key=lambda item: str(item[0]))),
        "edited exif": _edited_exif(value),
        "": Node(kinds.VALUES, data=stream.digest()),
    }
    if animated:  # seeking to the other frames would change the image
        parts["frames"] = [value.tell(), Node(kinds.VALUES, data=digest_of(content))]
    if library_of_class(type(value)):
        return labelled("image", parts, public=frozenset({".mode"}), hides=_SOURCE)
    return with_attributes(value, (), labelled("image", parts))


def _file_content(value: Any) -> bytes | None:
    state = state_of(value)
    file = state.get("fp") or state.get("_fp")
    return None if file is None else whole_content(file)


def _twin(value: Any, content: bytes) -> Any:
    """Another handle to decode from, since loading an image ends `draft` and `verify` for it."""
    twin = Image.open(io.BytesIO(content), formats=[value.format])
    twin.seek(value.tell())
    return twin if (twin.mode, twin.size) == (value.mode, value.size) else value


def _edited_exif(value: Any) -> dict[int, Any] | None:
    current = state_of(value).get("_exif")
    stored = Image.Exif()
    if current is not None and "exif" in value.info:
        stored.load(value.info["exif"])
    return None if current is None or dict(current) == dict(stored) else dict(current)
