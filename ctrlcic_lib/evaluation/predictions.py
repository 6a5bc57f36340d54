"""One system's captions for a test set: plain, with one and two highlights, and with the image swapped."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ctrlcic_lib.core.errors import UnusedImageWarning
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.progress import in_batches
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.highlights.picker import highlight_sets
from ctrlcic_lib.models.base import Captioner, Request

Setting = Literal["plain", "one", "two"]
Variant = Literal["free", "swapped", "required"]
EXAMPLES_AT_ONCE = 8  # Up to a hundred captions, which keeps matrix products efficient on a CPU.


@dataclass
class Prediction:
    system: str
    id: str
    setting: Setting
    variant: Variant
    spans: list[Span]
    highlights: list[str]
    caption: str = ""

    def __post_init__(self) -> None:
        self.spans = [Span(*span) for span in self.spans]


@dataclass(frozen=True)
class Protocol:
    sets_per_example: int = 5
    pairs_per_example: int = 5
    seed: int = 0

    def cases(self, example: Example) -> list[tuple[Setting, list[Span]]]:
        cases: list[tuple[Setting, list[Span]]] = [("plain", [])]
        cases += [("one", spans) for spans in highlight_sets(example, 1, self.sets_per_example, self.seed)]
        return cases + [
            ("two", spans) for spans in highlight_sets(example, 2, self.pairs_per_example, self.seed)
        ]


def swap_partner(examples: Sequence[Example], row: int) -> Example | None:
    """The next example that has a picture and comes from another page."""
    own = examples[row]
    for step in range(1, len(examples) if own.image is not None else 0):
        other = examples[(row + step) % len(examples)]
        if other.image not in (None, own.image) and (
            other.page_title != own.page_title or not own.page_title
        ):
            return other
    return None


def predict(
    system: str,
    captioner: Captioner,
    examples: Sequence[Example],
    protocol: Protocol,
    also_required: bool = False,
    batches: Iterable[Sequence[int]] | None = None,
) -> list[Prediction]:
    """`batches` holds the rows to caption, where that is not all of them."""
    predictions: list[Prediction] = []
    for rows in batches or in_batches(range(len(examples)), EXAMPLES_AT_ONCE, f"Captioning with {system}"):
        with warnings.catch_warnings(
            action="ignore", category=UnusedImageWarning
        ):  # The tables say so instead.
            work = [job for row in rows for job in _jobs(system, captioner, examples, row, protocol)]
        _write(captioner, work)
        predictions += [prediction for prediction, _ in work]
        if also_required:
            again = [
                (replace(prediction, variant="required"), replace(request, require=True))
                for prediction, request in work
                if prediction.variant == "free" and prediction.spans
            ]
            # `require` leaves a caption that already holds its phrases as it is.
            _write(
                captioner, [job for job in again if not all(p in job[0].caption for p in job[0].highlights)]
            )
            predictions += [prediction for prediction, _ in again]
    return predictions


def _jobs(
    system: str, captioner: Captioner, examples: Sequence[Example], row: int, protocol: Protocol
) -> list[tuple[Prediction, Request]]:
    example = examples[row]
    cases = protocol.cases(example)
    variants: list[tuple[Variant, Example, list[tuple[Setting, list[Span]]]]] = [("free", example, cases)]
    if captioner.sees_images and (partner := swap_partner(examples, row)):
        first_cases = [case for case in cases[:2] if case[0] != "two"]
        variants.append(("swapped", replace(example, image=partner.image), first_cases))
    jobs = []
    for variant, shown, wanted in variants:
        scene = captioner.prepare(shown)
        for setting, spans in wanted:
            prediction = Prediction(system, example.id, setting, variant, spans, example.phrases(spans))
            jobs.append((prediction, Request(scene, spans)))
    return jobs


def _write(captioner: Captioner, jobs: list[tuple[Prediction, Request]]) -> None:
    if jobs:
        for (prediction, _), captions in zip(
            jobs, captioner.write([request for _, request in jobs]), strict=True
        ):
            prediction.caption = captions[0]
