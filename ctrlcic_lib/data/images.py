"""The one image loader."""

import base64
import io
import struct
from pathlib import Path, PurePosixPath

from PIL import ExifTags, Image

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import limits

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".jfif", ".ppm")
# Pillow knows more formats, but opens some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error, Image.DecompressionBombError)
_TURN_FOR_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_image(source: str | Path | bytes | Image.Image) -> Image.Image:
    """An upright 8-bit RGB image, with transparency laid on white. An animated file gives its first frame."""
    if not isinstance(source, str | Path | bytes | Image.Image):
        raise InputError(f"The image is {source!r:.80}. Give a path or a PIL image.")
    name = f"the image {source}" if isinstance(source, str | Path) else "the image"
    try:
        if isinstance(source, Image.Image):
            return _upright_rgb(source)
        with Image.open(_checked_file(source), formats=_FORMATS) as image:
            return _upright_rgb(image)
    except Image.UnidentifiedImageError as error:
        raise InputError(
            f"Cannot read {name}: it is damaged or is none of {', '.join(_FORMATS)}. "
            "Convert SVG, HEIC and other formats to PNG or JPEG."
        ) from error
    except _DAMAGE as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def _checked_file(source: str | Path | bytes) -> Path | io.BytesIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if str(source).startswith(("http://", "https://")):
        raise InputError("it is an address. Download it first, for example with fetch_images.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if path.stat().st_size > limits.MAX_IMAGE_BYTES:
        raise InputError(f"the file is over the limit of {limits.MAX_IMAGE_BYTES:,} bytes. Scale it down.")
    return path


def _upright_rgb(image: Image.Image) -> Image.Image:
    if not 0 < image.width * image.height <= limits.MAX_PIXELS:
        raise InputError(
            f"it has {image.width} x {image.height} pixels. Resize it to between 1 and {limits.MAX_PIXELS:,}."
        )
    image.load()  # Only this notices a file that is cut short.
    turn = _turn(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        upright = Image.new("RGB", image.size, "white")
        upright.paste(layer, mask=layer)
    else:
        upright = image.convert("RGB")
    upright.info = {}  # A leftover orientation would turn it again at the next load.
    return upright if turn is None else upright.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the EXIF block, which fails where the block is damaged.
    try:
        return _TURN_FOR_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DAMAGE:
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255. Sensors often fill only 10 or 12 of the 16 bits."""
    import numpy as np

    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    brightest = float(values.max())
    whites = (1, 255, 1023, 4095, 65535) if image.mode == "F" else (255, 1023, 4095, 65535)
    white = next((white for white in whites if brightest <= white), brightest)
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def image_bytes(image: str | Path | Image.Image | None) -> bytes | None:
    """What tells one picture from another, without decoding a file."""
    if image is None:
        return None
    return image.tobytes() if isinstance(image, Image.Image) else Path(image).expanduser().read_bytes()


def embedded_bytes(address: str) -> bytes:
    try:
        return base64.b64decode(address.partition(",")[2])
    except ValueError as error:
        raise InputError(f"The image's data: address is not base64: {error}") from error


def image_stem(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).stem
