"""What a picture's own file says of it: its name, and the titles that IPTC and XMP hold."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import regex
from lxml import etree
from PIL import Image, IptcImagePlugin

from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.images import DAMAGE, FORMATS, image_stem

_IPTC_TITLES = ((2, 5), (2, 105))  # Object name and headline.
_XMP_TITLES = "//dc:title//rdf:li/text() | //photoshop:Headline/text() | //@photoshop:Headline"
_XMP_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
}
_WORD_BREAK = regex.compile(r"[_+-]|(?<=\p{Ll})(?=\p{Lu}\p{Ll})|(?<=\p{L})(?=\d)")


def words_of_file_name(name: str | Path) -> str:
    """ "EileenCollins_1995.jpg" gives "Eileen Collins 1995"."""
    return one_line(_WORD_BREAK.sub(" ", unquote(image_stem(str(name)))))


def embedded_titles(file: str | Path) -> list[str]:
    """Damaged metadata gives none: the picture itself may still be sound."""
    titles: list[str] = []
    with Image.open(Path(file).expanduser(), formats=FORMATS) as image:
        with suppress(*DAMAGE):
            parser = etree.XMLParser(resolve_entities=False)
            packet = etree.fromstring(image.info.get("xmp", b"<none/>").strip(b"\0"), parser)
            titles += packet.xpath(_XMP_TITLES, namespaces=_XMP_NAMESPACES)
        with suppress(*DAMAGE):
            fields = IptcImagePlugin.getiptcinfo(image) or {}
            titles += [value.decode() for value in map(fields.get, _IPTC_TITLES) if isinstance(value, bytes)]
    return list(dict.fromkeys(filter(None, map(one_line, titles))))
