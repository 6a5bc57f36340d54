"""What makes an example the same one after its file has been renamed, and another after it has been replaced."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from PIL.Image import Image

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import cache_folder, digest
from ctrlcic_lib.data.image_hashes import ImageHashes
from ctrlcic_lib.data.images import image_bytes, load_image

_LIKENESSES = [("path", "id"), ("path",), ("id",), ()]


class Identity(NamedTuple):
    """The picture and the text decide. Path and id only tell apart examples that share both."""

    picture: str  # A hash. Empty where there is no picture, or none that can be read.
    text: str  # A hash.
    path: str  # Empty where the picture has no lasting file.
    id: str


def id_of(example: Example) -> str:
    """Its own id, else one made from its content."""
    if example.id:
        return example.id
    picture = ""
    with suppress(OSError):
        picture = "" if example.image is None else digest([image_bytes(example.image)])
    return digest([picture, example.context])[:16]


def identities(examples: Iterable[Example]) -> list[Identity]:
    with ImageHashes() as hashes:
        return [
            Identity(
                picture_of(example.image, hashes),
                digest([example.context]),
                file_of(example.image),
                id_of(example),
            )
            for example in examples
        ]


def picture_of(image: str | Path | Image | None, hashes: ImageHashes) -> str:
    if isinstance(image, Image):
        return digest([image_bytes(image)])
    with suppress(InputError):
        return "" if image is None else hashes.of(str(Path(image).expanduser().absolute()))
    return ""


def file_of(image: str | Path | Image | None) -> str:
    if image is None or isinstance(image, Image) or Path(image).is_relative_to(cache_folder() / "embedded"):
        return ""
    return str(Path(image).expanduser().parent.resolve() / Path(image).name)


def holds(path: str, picture: str, hashes: ImageHashes) -> bool:
    """Version 0.1 hashed a PIL image's pixels, and saved it under the hash of the file."""
    current = picture_of(path, hashes) if path else ""
    return bool(current) and (current == picture or current[:32] == Path(path).stem)


def file_content(image: str | Path | Image) -> bytes:
    if not isinstance(image, Image):
        return Path(image).expanduser().read_bytes()
    buffer = io.BytesIO()
    load_image(image).save(buffer, "PNG")
    return buffer.getvalue()


def match(offered: Iterable[Identity], logged: Mapping[str, Identity]) -> dict[Identity, str]:
    """The log's id for each example that it knows, one to one, and the closest likeness first."""
    matches: dict[Identity, str] = {}
    free = dict(logged)
    left = list(dict.fromkeys(offered))

    def pair_by(seekers: list[Identity], *fields: str) -> None:
        key = attrgetter(*fields)
        candidates = defaultdict(list)
        for id_, identity in free.items():
            candidates[key(identity)].append(id_)
        for identity in seekers:
            if identity not in matches and (ids := candidates.get(key(identity))):
                matches[identity] = ids.pop(0)
                del free[matches[identity]]

    seen = [identity for identity in left if identity.picture]
    unseen = [identity for identity in left if not identity.picture]
    for fields in _LIKENESSES:
        pair_by(seen, "picture", "text", *fields)
    pair_by(unseen, *Identity._fields)
    pair_by(unseen, "text", "id")
    return matches
