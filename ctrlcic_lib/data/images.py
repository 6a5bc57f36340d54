"""The one image loader."""

import base64
import io
import struct
from pathlib import Path, PurePosixPath

import pillow_heif
from PIL import ExifTags, Image

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import deep_images, limits

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".jfif", ".ppm"),
    *(".heic", ".heif", ".hif", ".jpe", ".pgm", ".pbm"),
)
# Pillow knows more formats, but opens some of them by running other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "HEIF")
DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError),
    *(struct.error, Image.DecompressionBombError),
)
_TURN_FOR_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


pillow_heif.register_heif_opener()


def load_image(source: str | Path | bytes | Image.Image) -> Image.Image:
    """An upright 8-bit RGB image, with transparency filled in. An animated file gives its first frame."""
    if not isinstance(source, str | Path | bytes | Image.Image):
        raise InputError(f"The image is {source!r:.80}. Give a path or a PIL image.")
    name = f"the image {source}" if isinstance(source, str | Path) else "the image"
    try:
        if isinstance(source, Image.Image):
            return _upright_rgb(source)
        with Image.open(file := _checked_file(source), formats=FORMATS) as image:
            return _upright_rgb(image, file)
    except Image.UnidentifiedImageError as error:
        raise InputError(
            f"Cannot read {name}: it is damaged or is none of {', '.join(FORMATS)}. "
            "Convert SVG and other formats to PNG or JPEG."
        ) from error
    except DAMAGE as error:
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


def _upright_rgb(image: Image.Image, file: Path | io.BytesIO | None = None) -> Image.Image:
    if not 0 < image.width * image.height <= limits.MAX_PIXELS:
        raise InputError(
            f"it has {image.width} x {image.height} pixels. Resize it to between 1 and {limits.MAX_PIXELS:,}."
        )
    is_deep_colour = file is not None and deep_images.is_deep_colour(image)
    image.load()  # Only this notices a file that is cut short.
    turn = _turn(image)
    if file is not None and is_deep_colour:
        image = deep_images.colour(file)
    elif image.mode.startswith(("I", "F")):
        image = deep_images.grey(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        upright = Image.new("RGB", image.size, _ground(layer))
        upright.paste(layer, mask=layer)
    else:
        upright = image.convert("RGB")
    upright.info = {}  # A leftover orientation would turn it again at the next load.
    return upright if turn is None else upright.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the EXIF block, which fails where the block is damaged.
    try:
        return _TURN_FOR_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DAMAGE:
        return None


def _ground(layer: Image.Image) -> str:
    """White, unless the drawing is mostly white itself and has no dark lines to show it."""
    levels = layer.convert("L").histogram(mask=layer.getchannel("A"))
    return (
        "black" if sum(levels[224:]) > sum(levels) / 2 and sum(levels[:64]) < sum(levels) / 100 else "white"
    )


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
