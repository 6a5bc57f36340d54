"""The ready model: a subject, then a caption that opens with it. A vision-language model completes typed text."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from PIL.Image import Image

from ctrlcic_lib.core.errors import InputError, NotEnglishWarning
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import is_english
from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.models.base import Captioner, Request, Scene
from ctrlcic_lib.models.ready.subject import SubjectModel
from ctrlcic_lib.models.ready.writer import Writer, bare_caption
from ctrlcic_lib.models.spec import SHIPPED, ModelSpec
from ctrlcic_lib.models.vlm.controller import VisionLanguageController
from ctrlcic_lib.models.vlm.method import VLM


@dataclass
class _Memory:
    image: Image | None
    is_english: bool
    subjects: list[tuple[str, float]] | None = None
    seen: Scene | None = None  # The vision-language model's own scene.


class ReadyCaptioner(Captioner):
    sees_images = takes_subject = True
    note = "A small model: check its words against the picture and the text."

    def __init__(self, folder: Path, spec: ModelSpec, device: torch.device, quantize: bool) -> None:
        super().__init__()
        self.name, self.spec, self.device, self._quantize = spec.method, spec, device, quantize
        self.writer = Writer(folder, spec, device, quantize)

    # Loaded when first needed: a batch that gives its subjects needs neither.
    @cached_property
    def subject_model(self) -> SubjectModel:
        return SubjectModel(SHIPPED / "writer", self.device)

    @cached_property
    def vision_language(self) -> VisionLanguageController:
        return VisionLanguageController(
            SHIPPED / VLM, ModelSpec.load(SHIPPED / VLM), self.device, self._quantize
        )

    def parameter_count(self) -> int:
        clip = sum(parameter.numel() for parameter in self.subject_model.clip.parameters())
        return self.writer.engine.parameter_count + clip + self.vision_language.parameter_count()

    def encode(self, example: Example) -> _Memory:
        if example.image is None and not example.context.strip():
            raise InputError(
                f"The example gives {self.name} nothing to caption. Give it an image or some text."
            )
        memory = _Memory(
            None if example.image is None else load_image(example.image), is_english(example.section_text)
        )
        if not memory.is_english:
            warnings.warn(
                f"The article does not seem to be in English, and {self.name} writes only English. "
                "Its captions will hold just the subject and the highlights, in the article's words.",
                NotEnglishWarning,
                stacklevel=3,
            )
        return memory

    def subjects(self, scene: Scene) -> list[tuple[str, float]]:
        memory = scene.encoded
        if memory.subjects is None:
            memory.subjects = self.subject_model(*self._question(scene))
        return memory.subjects

    def evidence(self, scene: Scene) -> list[tuple[str, dict[str, float]]]:
        """Each candidate subject, with the features that `subject_model.weights` weigh."""
        with self.lock:
            found = self.subject_model.evidence(*self._question(scene))
        return [(candidate.subject, features) for candidate, features in found.items()]

    def describe(self, scene: Scene) -> str:
        """What the vision-language model sees, with no sight of the article."""
        return self.vision_language.look(self._seen(scene)).description

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        settled = [replace(request, subject=request.subject or self._guess(request)) for request in requests]
        writable = [request for request in settled if self._can_write(request)]
        written = iter(self.writer.write(writable))
        return [
            next(written) if self._can_write(one) else [bare_caption(one, one.phrases)] for one in settled
        ]

    def fill(self, request: Request, left: str, right: str) -> list[str]:
        subject, found = request.subject, list[str]()
        if subject and subject.startswith(left) and not right.strip():
            found = [caption + right for caption in self.write([request])[0]]
        else:
            found = self.vision_language.fill(*self._typing(request, left, right))
        if request.max_words is not None and len(f"{left}{right}".split()) > request.max_words:
            raise InputError(f"max_words is {request.max_words}, but the typed text is longer already.")
        return [one for one in found if len(one.split()) <= (request.max_words or len(one))] or [left + right]

    def sketch(self, request: Request, left: str, right: str) -> list[str]:
        if (subject := request.subject) and subject.startswith(left) and not right.strip():
            return [subject + right] * (subject != left)
        return self.vision_language.sketch(*self._typing(request, left, right))

    def _typing(self, request: Request, left: str, right: str) -> tuple[Request, str, str]:
        subject = request.subject
        opened = subject if subject and subject.startswith(left) and subject not in left + right else left
        return replace(request, scene=self._seen(request.scene)), opened, right

    def _question(self, scene: Scene) -> tuple[Example, Image | None, Callable[[], str]]:
        # Without the picture, no English word is proposed.
        image = scene.encoded.image if scene.encoded.is_english else None
        return scene.example, image, lambda: self.describe(scene)

    def _guess(self, request: Request) -> str:
        guesses = [subject for subject, _ in self.subjects(request.scene)]
        fitting = [
            subject for subject in guesses if len(subject.split()) <= (request.max_words or len(subject))
        ]
        return next(iter(fitting + guesses), "")

    def _can_write(self, request: Request) -> bool:
        example = request.scene.example
        return bool(request.subject and request.scene.encoded.is_english and example.context.strip())

    def _seen(self, scene: Scene) -> Scene:
        """One look at the picture serves description and completion. The article is read when one needs it."""
        memory = scene.encoded
        if memory.seen is None:
            seen = self.vision_language.prepare(
                Example(image=memory.image) if memory.image else scene.example
            )
            seen.example, memory.seen = scene.example, seen
        return memory.seen
