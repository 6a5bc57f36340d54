"""Pictures with more than 8 bits a sample, which Pillow's own conversion clips or darkens."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image, TiffImagePlugin
from PIL.TiffImagePlugin import BITSPERSAMPLE, MM, PHOTOMETRIC_INTERPRETATION

if TYPE_CHECKING:
    import numpy as np

# Sensors often fill only 10, 12 or 14 of the 16 bits.
_WHITES = (255, 1023, 4095, 16383, 65535)
# Pillow opens 16-bit grey that counts from white only in the other byte order.
TiffImagePlugin.OPEN_INFO.setdefault((MM, 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))


def grey(image: Image.Image) -> Image.Image:
    import numpy as np

    tags = getattr(image, "tag_v2", {})
    whites: tuple[int, ...] = _WHITES
    if tags.get(BITSPERSAMPLE) == (12,):
        whites = (4095,)
    elif image.mode == "F":
        whites = (1, *_WHITES)
    values = _eight_bit(np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0), whites)
    return Image.fromarray(255 - values if tags.get(PHOTOMETRIC_INTERPRETATION) == 0 else values)


def is_deep_colour(image: Any) -> bool:
    """Of a file that is not loaded yet."""
    if image.format == "TIFF":
        return image.mode == "RGB" and image.tag_v2[BITSPERSAMPLE][0] == 16
    return image.format == "PNG" and any(tile.args == "RGB;16B" for tile in image.tile)


def colour(file: Path | io.BytesIO) -> Image.Image:
    """Pillow keeps one byte of each sample, so the file is decoded once in each byte order."""
    import numpy as np

    halves = []
    for order in "BL":
        image: Any = Image.open(file)
        with image:
            is_big = image.format == "PNG" or image.tag_v2.prefix == MM
            if getattr(image, "use_load_libtiff", False):  # It hands samples over in the machine's own order.
                is_big = sys.byteorder == "big"
            image.tile = [tile._replace(args=_in_order(tile.args, order)) for tile in image.tile]
            halves.append(np.asarray(image, dtype=np.float32))
    high, low = halves if is_big else halves[::-1]
    return Image.fromarray(_eight_bit(high * 256 + low, _WHITES))


def _in_order(arguments: Any, order: str) -> Any:
    """A decoder's arguments are its raw mode, or begin with it."""
    if isinstance(arguments, str):
        return f"{arguments.partition(';')[0]};16{order}"
    return _in_order(arguments[0], order), *arguments[1:]


def _eight_bit(values: "np.ndarray", whites: tuple[int, ...]) -> "np.ndarray":
    values = values - min(values.min(), 0)
    brightest = float(values.max())
    white = next((white for white in whites if brightest <= white), brightest)
    return (values * (255 / white)).round().astype("uint8")
