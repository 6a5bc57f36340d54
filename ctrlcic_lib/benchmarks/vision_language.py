"""The ready model against transformers' `generate`, which encodes the picture and the text for each answer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.example import Example
from ctrlcic_lib.models import vlm_prompts
from ctrlcic_lib.models.loading import load_captioner
from ctrlcic_lib.models.vlm_network import VisionLanguageNetwork
from ctrlcic_lib.pretrained import pick_device
from ctrlcic_lib.text import Span

BASELINE_CHARACTERS = 2000
Job = tuple[str, list[str], str, int, int]  # Backbone, phrases, typed text, beams, tokens to write.


def _ready(model: str, device: str, example: Example) -> tuple[Any, Any]:
    captioner: Any = load_captioner(model, device=device)
    scene = captioner.prepare(example)
    scene.caption()
    scene.complete("A")
    return captioner, scene


def further_highlights(
    model: str, device: str, example: Example, sets: Sequence[list[Span]]
) -> Iterator[Callable[[], Job]]:
    captioner, scene = _ready(model, device, example)

    def caption(spans: list[Span]) -> Job:
        length = len(captioner.network.answer(scene.caption(spans)))
        return captioner.network.backbone, example.phrases(spans), "", 1, length

    return (partial(caption, spans) for spans in sets)


def keystrokes(
    model: str, device: str, example: Example, typed: Sequence[str]
) -> Iterator[Callable[[], Job]]:
    captioner, scene = _ready(model, device, example)

    def suggest(left: str) -> Job:
        added = (captioner.vocabulary.encode(sentence[len(left) :]) for sentence in scene.complete(left))
        return captioner.network.backbone, [], left, 5, max(map(len, added), default=0) + 1

    return (partial(suggest, left) for left in typed)


def generate_afresh(device: str, example: Example, jobs: Sequence[Job]) -> Iterator[Callable[[], None]]:
    network = VisionLanguageNetwork(
        jobs[0][0], None
    )  # Only for its model in fp32, and its one-tile processor.
    model, processor = network.model.to(pick_device(device)), network.processor
    model.generate(**processor.tokenizer("A", return_tensors="pt").to(model.device), max_new_tokens=2)

    def generate(phrases: list[str], typed: str, beams: int, length: int) -> None:
        text = f"{example.section_text[:BASELINE_CHARACTERS]}\n{vlm_prompts.caption_task(phrases)}"
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True) + f" {typed}".rstrip()
        inputs = processor(text=prompt, images=[load_image(example.image or "")], return_tensors="pt")
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        model.generate(
            **inputs.to(model.device), num_beams=beams, num_return_sequences=beams, do_sample=False, **lengths
        )

    return (partial(generate, *job[1:]) for job in jobs)
