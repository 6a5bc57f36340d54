"""Fetching the images of a corpus that has only their addresses."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from ctrlcic_lib.core.addresses import without_secrets
from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import replacing
from ctrlcic_lib.data.export import write_corpus, write_csv
from ctrlcic_lib.data.images import IMAGE_SUFFIXES, load_image
from ctrlcic_lib.data.web import Client, Refused

# Wikimedia serves no other thumbnails, and allows a robot two connections.
STANDARD_WIDTHS = (20, 40, 60, 120, 250, 330, 500, 960, 1280, 1920, 3840)
CONNECTIONS = 2
WIKIMEDIA_FILE = re.compile(
    r"(?P<project>https?://[^/]+/wik[a-z]+/[\w-]+)(?:/thumb)?/(?P<folder>[0-9a-f]/[0-9a-f]{2})/(?P<name>[^/?#]+)"
)


def fetch_images(
    corpus: Sequence[Example],
    out_dir: str | Path,
    *,
    contact: str,
    width: int = 500,
    max_bytes: int = 20_000_000,
) -> Path:
    """Downloads each `image_url`, and returns the path of a corpus with local images.

    Examples whose image cannot be had are listed in `skipped.csv` beside it. Running it again resumes.
    """
    return fetch_and_report(corpus, Path(out_dir), Client(contact), width, max_bytes, [])


def fetch_and_report(
    corpus: Sequence[Example],
    folder: Path,
    client: Client,
    width: int,
    max_bytes: int,
    failures: list[dict[str, str]],
) -> Path:
    """`failures` holds what earlier steps left out, for the same report."""
    check_sizes(width, max_bytes)
    if isinstance(corpus, str) or not isinstance(corpus, Sequence):
        raise InputError(f"corpus is {without_secrets(repr(corpus)):.80}. Give what read_corpus returns.")
    folder = folder.expanduser().absolute()

    def localise(example: Example) -> Example:
        if example.image is None and example.extra.get("image_url"):
            image = _fetch(example.extra, folder / "images", client, width, max_bytes)
            example = replace(example, image=str(image))
        return replace(example, extra=_public(example.extra))

    def fetched() -> Iterator[Example]:
        progress = bar(_in_parallel(localise, corpus), "Images", total=len(corpus))
        kept = 0
        for example, result in progress:
            try:
                yield result.result()
                kept += 1
            except InputError as error:
                failure = {"id": example.id, "url": example.extra["image_url"], "reason": str(error)}
                failures.append(_public(failure))
                progress.set_postfix(skipped=len(failures), refresh=False)
        write_csv(folder / "skipped.csv", failures)
        if not kept:
            raise InputError(
                f"No example could be fetched. {failures[0]['reason'] if failures else 'There are none.'}"
            )

    return write_corpus(folder / "examples.jsonl", fetched())


def _public(fields: dict[str, Any]) -> dict[str, Any]:
    """A password or token is used to fetch the image, and is not written down."""
    return {
        name: without_secrets(value) if isinstance(value, str) and "://" in value else value
        for name, value in fields.items()
    }


def check_sizes(width: int, max_bytes: int) -> None:
    if width not in STANDARD_WIDTHS:
        raise InputError(f"width is {width!r}. Wikimedia serves only {STANDARD_WIDTHS}.")
    if not isinstance(max_bytes, int) or max_bytes < 1:
        raise InputError(f"max_bytes is {max_bytes!r}. Give a whole number above 0.")


def _in_parallel(
    work: Callable[[Example], Example], examples: Iterable[Example]
) -> Iterator[tuple[Example, Future[Example]]]:
    """In order, and only a few ahead: Executor.map would hold the whole corpus."""
    pool = ThreadPoolExecutor(CONNECTIONS)
    waiting: deque[tuple[Example, Future[Example]]] = deque()
    try:
        for example in examples:
            waiting.append((example, pool.submit(work, example)))
            if len(waiting) > 2 * CONNECTIONS:
                yield waiting.popleft()
        yield from waiting
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def addresses_to_try(url: str, width: int, original_width: Any = None) -> list[str]:
    """For a Wikimedia file, a thumbnail and then the original. For anything else, the address itself."""
    match = WIKIMEDIA_FILE.match(url)
    if not match:
        return [url]
    project = match["project"].replace("http://upload.wikimedia.org", "https://upload.wikimedia.org")
    name = match["name"]
    suffix = PurePosixPath(match["name"]).suffix.lower()
    original = f"{project}/{match['folder']}/{name}"
    folder = f"{project}/thumb/{match['folder']}/{name}"
    original = re.sub(r"^https?://thumb\.wikimedia\.org/", "https://upload.wikimedia.org/", original)
    if re.search(rf"[/-]{width}px-", url[match.end() :]):
        return [url.replace(match["project"], project), original]  # As the API gave it.
    if suffix == ".svg":
        return [f"{folder}/{width}px-{name}.png"]
    if suffix in (".tif", ".tiff"):
        return [f"{folder}/lossy-page1-{width}px-{name}.jpg", original]
    if str(original_width).isdecimal() and 0 < int(original_width) <= width:
        return [original]
    return [f"{folder}/{width}px-{name}", original]


def _fetch(extra: dict[str, Any], folder: Path, client: Client, width: int, max_bytes: int) -> Path:
    addresses = addresses_to_try(str(extra["image_url"]), width, extra.get("original_width"))
    name = hashlib.sha256(addresses[0].encode()).hexdigest()[:32]
    suffix = PurePosixPath(addresses[0].partition("?")[0]).suffix.lower()
    path = folder / name[:2] / (name + suffix if suffix in IMAGE_SUFFIXES else name)
    for address in addresses:
        if path.is_file():
            break
        if not client.may_fetch(address):
            raise InputError(f"The site's robots.txt forbids {address}.")
        try:
            is_thumbnail = bool(WIKIMEDIA_FILE.match(address)) and "/thumb/" in address
            content = client.get(address, max_bytes, is_thumbnail=is_thumbnail)
        except Refused as error:
            # Wikimedia makes no thumbnail that is wider than its original, and fails to render some.
            if address == addresses[-1] or (error.status not in (400, 404, 429) and error.status < 500):
                raise
            continue
        load_image(content)
        with replacing(path) as partial:
            partial.write_bytes(content)
    return path
