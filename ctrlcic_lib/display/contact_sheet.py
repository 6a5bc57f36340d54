"""Many pictures with their captions on one page, those that need a look first."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.display.markup import Html, render
from ctrlcic_lib.models.base import DOUBTFUL

Row = Mapping[str, Any]


def contact_sheet(name: str, captioned: Sequence[tuple[Example, Row]], skipped: Sequence[Row]) -> Html:
    cards: dict[str, dict[str, Any]] = {}
    for example, row in captioned:
        card = cards.setdefault(example.id, {"example": example, "rows": [], **row})
        card["rows"].append(row)
    for card in cards.values():
        card["certainty"] = 1 if card["probability"] is None else card["probability"]
        card["doubtful"] = card["certainty"] < DOUBTFUL
    ordered = sorted(cards.values(), key=lambda card: card["certainty"])
    return render("contact_sheet.html", name=name, cards=ordered, skipped=skipped)
