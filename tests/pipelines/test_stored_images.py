"""Images come back whole."""

import io
import pickle
import random

import pytest
from datasets.features.image import encode_pil_image
from PIL import Image

import fingerprint as fp
from fingerprint.pickling import pillow, values
from fingerprint.report import Refusal


def encoded(kind, frames=1, **options):
    dice = random.Random(0)
    noise = [Image.frombytes("RGB", (8, 8), dice.randbytes(192)) for _ in range(frames)]
    first, *rest = [image.resize((200, 150), Image.Resampling.BILINEAR) for image in noise]
    more = {"save_all": True, "append_images": rest} if rest else {}
    first.save(file := io.BytesIO(), kind, **more, **options)
    return file.getvalue()


def round_trip(image):
    return pickle.loads(values.dumps(image))


def facts(image):
    found = [type(image), image.format, getattr(image, "filename", None), image.tell(), image.info]
    found += [dict(image.getexif()), getattr(image, "quantization", None), encode_pil_image(image)]
    for frame in range(image.tell(), getattr(image, "n_frames", 1)):
        image.seek(frame)
        found.append(image.convert("RGBA").tobytes())
    return found


@pytest.mark.parametrize("decoded", [False, True])
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(
    ("kind", "frames"),
    [("JPEG", 1), ("PNG", 1), ("TIFF", 1), ("GIF", 3), ("TIFF", 3), ("PNG", 3)],
)
def test_an_opened_image_is_as_it_was(tmp_path, kind, frames, on_disk, decoded):
    (path := tmp_path / "image").write_bytes(content := encoded(kind, frames))
    with Image.open(path if on_disk else io.BytesIO(content)) as image:
        image.seek(frames // 2)
        if decoded:
            image.load()
        assert facts(round_trip(image)) == facts(image)


def test_an_untouched_jpeg_is_stored_as_its_file(tmp_path):
    (path := tmp_path / "image.jpg").write_bytes(content := encoded("JPEG"))
    unread, from_disk, from_bytes = map(
        Image.open, (io.BytesIO(content), path, io.BytesIO(content))
    )
    from_disk.load()
    from_bytes.load()
    pillow.sources.set(from_bytes, content)
    for image in (unread, from_disk, from_bytes):
        assert len(values.dumps(image)) < len(content) + 500


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: image.putpixel((0, 0), (1, 2, 3)),
        lambda image: image.thumbnail((20, 20)),
        lambda image: image.draft("L", (50, 50)),
        lambda image: image.getexif().update({274: 6}),
        lambda image: image.info.update(comment=b"mine"),
    ],
)
def test_an_edit_is_kept(tmp_path, edit):
    (path := tmp_path / "image.jpg").write_bytes(encoded("JPEG"))
    with Image.open(path) as image:
        edit(image)
        assert facts(round_trip(image)) == facts(image)


def test_a_file_that_was_replaced_is_not_taken_for_the_image(tmp_path):
    (path := tmp_path / "image.jpg").write_bytes(encoded("JPEG"))
    image = Image.open(path)
    image.load()
    path.write_bytes(encoded("JPEG", quality=5))
    assert facts(round_trip(image)) == facts(image)


@pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
def test_an_item_that_loads_itself_has_not_been_edited(tally):
    def corner(image):
        return tally() or image.getpixel((0, 0))

    def opened():
        return [Image.open(io.BytesIO(encoded(kind))) for kind in ("PNG", "JPEG")]

    expected = [image.getpixel((0, 0)) for image in opened()]
    assert fp.map(corner, opened()) == fp.map(corner, opened()) == expected
    assert tally.count == 2


def test_a_palette_keeps_its_alpha():
    image = Image.new("RGBA", (2, 2), (1, 2, 3, 4)).quantize()
    assert facts(round_trip(image)) == facts(image)


def test_an_edited_frame_is_refused():
    image = Image.open(io.BytesIO(encoded("TIFF", 3)))
    image.putpixel((0, 0), (1, 2, 3))
    with pytest.raises(Refusal, match="several frames"):
        values.dumps(image)


def test_frames_that_only_a_decoder_holds_are_refused():
    image = Image.open(io.BytesIO(encoded("WEBP", 3)))
    assert facts(round_trip(image)) == facts(image)  # which decodes it
    with pytest.raises(Refusal, match="no longer at hand"):
        values.dumps(image)


def test_a_hit_has_all_the_frames():
    decode, content = fp.cached(lambda data: Image.open(io.BytesIO(data))), encoded("GIF", 3)
    first = decode(content)
    assert not decode.why(content)
    assert facts(decode(content)) == facts(first)
