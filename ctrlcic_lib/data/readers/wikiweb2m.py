"""WikiWeb2M: one record for each Wikipedia page, with its sections and their images."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data.cells import other_captions
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers.tfrecord import SequenceExample, payloads
from ctrlcic_lib.data.rows import Row, Rows, Skipped, each_file


class PageImage(NamedTuple):
    section: int
    is_caption_sample: bool
    cells: dict[str, Any]


def claims(path: Path, options: Options) -> bool:
    return ".tfrecord" in path.name.lower()


@each_file
def read(path: Path, options: Options) -> Rows:
    for number, payload in enumerate(payloads(path), 1):
        try:
            images = list(page_images(payload))
        except InputError as error:
            yield Skipped(str(path), number, str(error))
            continue
        seen = set()  # As in the paper, an image counts once on a page.
        for image in images:
            if image.is_caption_sample and image.cells["image_url"] not in seen:
                seen.add(image.cells["image_url"])
                yield Row(str(path), number, image.cells)


def page_images(payload: bytes | None) -> Iterator[PageImage]:
    """Every image of a page, in order, whether or not it is a captioning sample."""
    page = SequenceExample(payload)
    if not page.value("page_url"):
        raise InputError("The record has no page_url, so it is not from WikiWeb2M.")
    page_id = hashlib.sha256(ascii(page.value("page_url")).encode()).hexdigest()[:16]
    count = 0
    for section in range(page.steps("section_image_url")):
        urls = page.values("section_image_url", section)
        if not any(urls):
            continue
        # Not section_image_captions, which holds the target among other text.
        captions = page.values("section_image_clean_ref_desc", section)
        flags, widths = (
            page.values(name, section) for name in ("is_image_caption_sample", "section_image_width")
        )
        if not len(urls) == len(captions) == len(flags):
            raise InputError(f"Section {section} has different numbers of images, captions and sample flags.")
        shared = {name: page.value(name) for name in ("split", "page_title", "page_url")}
        shared |= {
            name: next(iter(page.values(name, section)), "") for name in ("section_title", "section_text")
        }
        for position, (url, caption) in enumerate(zip(urls, captions, strict=True)):
            cells = {
                "id": f"{page_id}-{count}",
                "image_url": url,
                "original_width": widths[position] if position < len(widths) else None,
                "captions": [caption],
                "other_captions": other_captions(caption, captions),
            }
            yield PageImage(section, flags[position] == 1, shared | cells)
            count += 1
