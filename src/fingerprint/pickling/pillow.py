"""Pillow's images. Its own pickling keeps one frame's pixels, and drops the format and the tags.

An image that is still what its file holds is stored as that file. Stored pickles name `opened`
and `painted`, which cannot move.
"""

from __future__ import annotations

import contextlib
import io
import pickle
from typing import Any

from PIL import Image, ImageFile

from ..report import Refusal
from ..rules.reading import whole_content
from ..tables import ById

# Pillow lets go of the bytes that it has decoded. Whoever still has them may note them here.
sources: ById[bytes] = ById()

_PIXELS_AND_FILES = frozenset("im _im fp _fp map pyaccess png tile readonly _readonly".split())


def reduce(image: Any) -> Any:
    content = _content(image) if isinstance(image, ImageFile.ImageFile) else None
    if content:
        place = content, image.tell(), not image.tile
        if twin := _twin(place):
            if _is_untouched(image, twin):
                own = vars(image).keys() - vars(twin).keys() | {"filename", "format", "info"}
                return opened, (*place, _facts(image, own))
            if getattr(twin, "is_animated", False):
                raise Refusal("it holds an image of several frames, one of which was edited")
    if vars(image).get("is_animated"):
        raise Refusal("it holds an image of several frames, whose file is no longer at hand")
    state = image.__getstate__()
    palette = image.mode in ("P", "PA") and (image.im.getpalettemode(), image.getpalette(None))
    return painted, (type(image), state, palette, _facts(image, vars(image).keys()))


def _content(image: Any) -> bytes | None:
    """The file that it may have come from."""
    if content := sources.get(image):
        return content
    for name in ("fp", "_fp"):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # gone, or closed
            return whole_content(vars(image).get(name))
    if image.tile:  # nothing could show that the file is still the same
        return None
    with contextlib.suppress(OSError, TypeError, ValueError), open(image.filename, "rb") as file:
        return file.read()
    return None


def _twin(place: tuple[bytes, int, bool]) -> Any:
    try:
        return opened(*place, {})
    except Exception:  # the file has been replaced, or only its own opener knows the format
        return None


def _is_untouched(image: Any, twin: Any) -> bool:
    if (type(image), image.mode, image.size) != (type(twin), twin.mode, twin.size):
        return False
    if dict(getattr(image, "tag_v2", {})) != dict(getattr(twin, "tag_v2", {})):
        return False
    if (exif := vars(image).get("_exif")) is not None and dict(exif) != dict(twin.getexif()):
        return False
    if image.tile:  # not even decoded
        return True
    return bool(
        image.getpalette(None) == twin.getpalette(None) and image.tobytes() == twin.tobytes()
    )


def _facts(image: Any, names: Any) -> dict[str, Any]:
    """Those attributes that are neither pixels, nor a decoder or a file."""
    facts = {}
    for name, value in vars(image).items():
        if name in names and name not in _PIXELS_AND_FILES:
            if name.startswith("_") and not _can_be_pickled(value):
                continue
            facts[name] = value
    return facts


def _can_be_pickled(value: Any) -> bool:
    try:
        pickle.loads(pickle.dumps(value, 5))
    except Exception:
        return False
    return True


def opened(content: bytes, frame: int, decoded: bool, facts: dict[str, Any]) -> Any:
    image = Image.open(io.BytesIO(content))
    image.seek(frame)
    if decoded:
        image.load()
    vars(image).update(facts)
    return image


def painted(cls: Any, state: Any, palette: Any, facts: dict[str, Any]) -> Any:
    image = cls.__new__(cls)
    image.__setstate__(state)
    if palette:  # the state has it without its alpha
        image.putpalette(palette[1], palette[0])
        image.load()
    if isinstance(image, ImageFile.ImageFile):
        image.fp = None
    vars(image).update(facts)
    return image
