"""The image loader, and images in exported corpora."""

import io
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from ctrlcic_lib import Example, InputError, read_corpus
from ctrlcic_lib.core.storage import cache_folder
from ctrlcic_lib.data.export import write_corpus, write_csv
from ctrlcic_lib.data.image_hashes import unpack_image
from ctrlcic_lib.data.images import load_image

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 40, 3), dtype=np.uint8))


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(NOISE, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.array_equal(load_image(load_image(content)), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_still_loads():
    assert load_image(saved(NOISE, "PNG", exif=b"Exif\0\0nonsense")).size == (40, 20)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(mode):
    art = Image.new("RGBA", (2, 1))
    art.putpixel((0, 0), (0, 0, 0, 255))
    assert np.asarray(load_image(saved(art.convert(mode), "PNG"))).tolist() == [[[0, 0, 0], [255, 255, 255]]]


@pytest.mark.parametrize(
    ("white", "kind"), [(65535, np.uint16), (4095, np.uint16), (65535, np.int32), (1, np.float32)]
)
def test_deep_grey_keeps_its_levels(white, kind):
    ramp = Image.fromarray(np.linspace(0, white, 256).astype(kind)[None])
    assert np.asarray(load_image(saved(ramp, "TIFF")))[0, :, 0].tolist() == list(range(256))


def tiff(samples, order="<", bits=16, photometric=2, compressed=False):
    """One row of `samples` [pixel, channel], which Pillow cannot write."""
    content = samples.astype(f"{order}u2").tobytes()
    if bits == 12:
        content = bytes.fromhex("".join(f"{value:03x}" for value in samples.flat))
    content = zlib.compress(content) if compressed else content
    tags = {256: len(samples), 257: 1, 258: bits, 259: 8 if compressed else 1, 262: photometric, 273: 8}
    tags |= {277: samples.shape[1], 278: 1, 279: len(content)}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(content))
    return header + content + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("white", "photometric"), [(4095, 2), (16383, 2), (65535, 2), (65535, 0), (4095, 0)])
def test_a_deep_tiff_keeps_its_levels_and_its_direction(order, compressed, white, photometric):
    ramp = np.linspace(*((0, white) if photometric else (white, 0)), 256).round()[:, None]
    content = tiff(ramp.repeat(3 if photometric else 1, 1), order, 16, photometric, compressed)
    assert np.asarray(load_image(content))[0].tolist() == [[level] * 3 for level in range(256)]


def test_a_packed_12_bit_tiff_is_scaled_by_its_depth():
    content = tiff(np.array([[0], [819]]), bits=12, photometric=1)
    assert np.asarray(load_image(content))[0, :, 0].tolist() == [0, 51]


def test_a_12_bit_colour_png_keeps_its_levels():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    pixels = zlib.compress(b"\0" + struct.pack(">3H", 4095, 819, 0))
    chunks = [b"IHDR" + struct.pack(">IIBB3x", 1, 1, 16, 2), b"IDAT" + pixels, b"IEND"]
    assert load_image(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))).getpixel((0, 0)) == (255, 51, 0)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_white_drawing_is_laid_on_black(mode):
    art = Image.new("RGBA", (2, 1), (255, 255, 255, 0))
    art.putpixel((0, 0), (255, 255, 255, 255))
    assert np.asarray(load_image(saved(art.convert(mode), "PNG"))).tolist() == [[[255, 255, 255], [0, 0, 0]]]


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "a.heif"])
def test_a_phones_picture_is_read_upright(write, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(Image.new("RGB", (128, 64), "red"), "HEIF", exif=exif.tobytes())
    image = load_image(read_corpus(write(name, content).parent, strict=True)[0].image)
    assert image.size == (64, 128) and image.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=8)


def test_cmyk_red_is_red():
    content = saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    assert load_image(content).getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=2)


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    content = saved(red, kind, save_all=True, append_images=[blue], lossless=True)
    assert load_image(content).getpixel((0, 0)) == (255, 0, 0)


def test_what_cannot_be_loaded_is_named(write, tmp_path):
    for source, message in [
        (write("half.jpg", saved(NOISE, "JPEG")[:-200]), r"half\.jpg.*truncated"),
        (write("logo.svg", "<svg/>"), r"logo\.svg.*Convert SVG"),
        (write("huge.ppm", b"P6 60000 60000 255 "), "pixels"),
        (tmp_path, "no such file"),
        ("https://example.org/a.png", "fetch_images"),
        (None, "Give a path"),
    ]:
        with pytest.raises(InputError, match=message):
            load_image(source)


def test_an_exported_corpus_can_move_and_outlive_the_cache(write, png, tmp_path):
    images = [write("old/a.png", png()), NOISE, unpack_image(png("blue"))]
    expected = [load_image(image) for image in images]
    write_corpus(tmp_path / "old/out/c.jsonl", [Example(image) for image in images])
    shutil.rmtree(cache_folder())
    (tmp_path / "old").rename(tmp_path / "new")
    assert [load_image(e.image) for e in read_corpus(tmp_path / "new/out/c.jsonl", strict=True)] == expected


def test_a_failed_export_leaves_the_old_file(write, tmp_path):
    path = write("c.jsonl", "old")
    with pytest.raises(InputError):
        write_corpus(path, (Example(captions=[caption]) for caption in ("fine", 7)))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_exported_numbers_stay_numbers_and_no_column_is_lost(tmp_path):
    path = write_csv(tmp_path / "t.csv", [{"a": -1.5}, {"b": "-1+1"}])
    assert path.read_text(encoding="utf-8-sig") == '"a","b"\n-1.5,""\n"","\'-1+1"\n'
