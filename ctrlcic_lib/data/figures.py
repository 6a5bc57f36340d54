"""The figures of an HTML page, each with any caption and the section that it stands in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lxml import etree, html

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.cells import other_captions

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"p", "div", "li", "dd", "dt", "br", "blockquote", "pre", "section", "article", "tr", "td", "th"}
_NOT_TEXT_TAGS = {
    "head",
    "title",
    "script",
    "style",
    "noscript",
    "template",
    "nav",
    "footer",
    "button",
    "svg",
}
_NOT_TEXT_CLASSES = {
    *("mw-editsection", "reference", "references", "reflist", "navbox", "hatnote", "magnify", "noprint"),
    *("toc", "headerlink", "shortdescription", "ambox", "catlinks", "printfooter"),
}
# MediaWiki's thumbnails, galleries and infoboxes, then WordPress and Sphinx.
_CAPTION_CLASSES = {"thumbcaption", "gallerytext", "infobox-caption", "wp-caption-text", "caption"}
_DECORATION = re.compile(r"\b(icon|logo|avatar|emoji|badge|spacer|presentation)\b")
ICON_PIXELS, SPACER_PIXELS = 48, 4


@dataclass
class _Section:
    title: str
    text: list[str] = field(default_factory=list)
    figures: list[tuple[Any, str]] = field(default_factory=list)


def figures_of(page: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A line and a record for each figure. What the markup shows to be decoration is left out."""
    if not page.strip():
        return
    try:
        parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
        root = html.document_fromstring(page.encode(), parser)
    except UnicodeEncodeError as error:
        raise InputError("It has bytes that do not decode. Give encoding=, such as 'cp1252'.") from error
    except etree.LxmlError as error:
        raise InputError(f"It is not an HTML page: {error}") from error
    title = one_line(root.findtext(".//title") or "")
    for element in [element for element in root.iter() if _is_not_text(element)]:
        element.drop_tree()
    main = root.find(".//main")
    main = root if main is None else main
    heading = main.find(".//h1")
    title = title if heading is None else _text(heading) or title

    for section in _sections(main, heading):
        text = "\n".join(filter(None, map(one_line, "".join(section.text).split("\0"))))
        captions = [caption for _, caption in section.figures]
        for image, caption in section.figures:
            line = image.get("data-line", "")
            yield (
                int(line) if line.isdecimal() else image.sourceline or 0,
                {
                    "image": image.get("data-src") or image.get("src"),  # Lazy loaders leave a dummy in src.
                    "page_title": title,
                    "section_title": section.title,
                    "section_text": text,
                    "captions": [caption] if caption else [],
                    "other_captions": other_captions(caption, captions),
                    **({"img_alt": alt} if (alt := one_line(image.get("alt", ""))) else {}),
                },
            )


def is_icon_sized(sides: Sequence[float]) -> bool:
    return max(sides) <= ICON_PIXELS or min(sides) <= SPACER_PIXELS


def _is_decoration(image: Any) -> bool:
    stated = (image.get(side, "").removesuffix("px") for side in ("width", "height"))
    sides = [float(side) for side in stated if side.isdecimal()]
    return bool(
        (sides and is_icon_sized(sides))
        or image.get("aria-hidden") == "true"
        or _DECORATION.search(" ".join(image.get(name, "") for name in ("class", "id", "role")))
    )


def _classes(element: Any) -> set[str]:
    return set(element.get("class", "").split())


def _is_not_text(element: Any) -> bool:
    is_hidden = "display:none" in element.get("style", "").replace(" ", "")
    is_chrome = element.tag in _NOT_TEXT_TAGS or bool(_classes(element) & _NOT_TEXT_CLASSES)
    return element.tag not in ("html", "body") and (is_hidden or is_chrome)


def _text(element: Any) -> str:
    for block in element.iter(*_BLOCKS):
        block.text = " " + (block.text or "")
    return one_line(element.text_content())


def _take_captions(root: Any) -> dict[Any, str]:
    """Each picture's caption, or "", which is taken out of the page so that no section's text holds it."""
    elements = [e for e in root.iter() if e.tag == "figcaption" or _classes(e) & _CAPTION_CLASSES]
    inside_captions = {inner for element in elements for inner in element.iterdescendants()}
    captions: dict[Any, str] = {}
    for element in elements:
        if element in inside_captions:
            continue
        for holder in islice(element.iterancestors(), 2):
            images = [image for image in islice(holder.iter("img"), 50) if image not in inside_captions]
            is_figure = holder.tag == "figure"
            if holder.tag in ("body", "main", "article", "section") or (is_figure and not images):
                break
            if images:
                text = _text(element)
                # Panels share their figure's caption. Elsewhere a caption is of one image.
                free = [image for image in images if image not in captions]
                captions |= dict.fromkeys(free if is_figure else free[:1], text)
                element.drop_tree()
                break
    return {image: "" for image in root.iter("img") if not _is_decoration(image)} | captions


def _sections(root: Any, page_heading: Any) -> list[_Section]:
    captions, sections = _take_captions(root), [_Section("")]
    unread = 0  # How many headings and tables the walk is inside.
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if element.tag in _HEADINGS or "infobox" in _classes(element) or "wikitable" in _classes(element):
            unread += 1 if event == "start" else -1
        if event == "start" and element.tag in _HEADINGS:
            sections.append(_Section("" if element is page_heading else _text(element)))
        if event == "start" and element in captions and (element.get("data-src") or element.get("src")):
            sections[-1].figures.append((element, captions[element]))
        if not unread:
            boundary = "\0" if element.tag in _BLOCKS else ""
            sections[-1].text += [boundary, (element.text if event == "start" else element.tail) or ""]
    return sections
