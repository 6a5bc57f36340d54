"""Many pictures with their captions on one page, those that need a look first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.display.markup import Html, render
from ctrlcic_lib.models.base import DOUBTFUL

THUMBNAIL_PIXELS = 320
Row = Mapping[str, Any]


@dataclass
class Card:
    id: str
    title: str
    thumbnail: str | None  # A file beside the page. A browser loads only those that come into view.
    rows: list[Row]

    @property
    def certainty(self) -> float:
        """That of its least certain guess at the subject or least supported caption, or 1 where there is neither."""
        guesses = [row["probability"] for row in self.rows if isinstance(row["probability"], float)]
        supports = [row["supported"] / 100 for row in self.rows if isinstance(row["supported"], int)]
        return min([*guesses, *supports], default=1.0)

    @property
    def doubtful(self) -> bool:
        return self.certainty < DOUBTFUL


def contact_sheet(name: str, cards: Sequence[Card], skipped: Sequence[Row]) -> Html:
    ordered = sorted(cards, key=lambda card: card.certainty)
    return render("contact_sheet.html", name=name, cards=ordered, skipped=skipped, doubtful_below=DOUBTFUL)


def save_thumbnail(picture: Path, file: Path) -> None:
    small = load_image(picture)
    small.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    file.parent.mkdir(exist_ok=True)
    small.save(file, "JPEG", quality=82)
