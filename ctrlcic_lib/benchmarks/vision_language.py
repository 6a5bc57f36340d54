"""The ready model against transformers' `generate`, which encodes the picture and the text for each answer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.pretrained import pick_device
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.highlights.picker import highlight_sets
from ctrlcic_lib.models.loading import load_captioner
from ctrlcic_lib.models.vlm import prompts as vlm_prompts
from ctrlcic_lib.models.vlm.network import VisionLanguageNetwork

BASELINE_CHARACTERS = 2000
Job = tuple[str, list[str], str, int, int]  # Backbone, phrases, typed text, beams, tokens to write.


def _scenes(model: str, device: str, examples: Sequence[Example]) -> Iterator[Any]:
    """Each as a user has it after a first answer."""
    captioner = load_captioner(model, device=device)
    for example in examples:
        scene = captioner.prepare(example)
        scene.caption()
        yield scene


def _network(scene: Any) -> VisionLanguageNetwork:
    """The baseline is the vision-language model alone, writing as many tokens."""
    return getattr(scene.captioner, "vision_language", scene.captioner).network


def further_highlights(model: str, device: str, examples: Sequence[Example]) -> Iterator[Callable[[], Job]]:
    def caption(scene: Any, spans: list[Span]) -> Job:
        network = _network(scene)
        return (
            network.backbone,
            scene.example.phrases(spans),
            "",
            1,
            len(network.answer(scene.caption(spans))),
        )

    for turn, scene in enumerate(_scenes(model, device, examples)):
        sets = highlight_sets(scene.example, 1)
        yield partial(caption, scene, sets[turn % len(sets)])


def keystrokes(model: str, device: str, examples: Sequence[Example]) -> Iterator[Callable[[], Job]]:
    def suggest(scene: Any, left: str) -> Job:
        added = (
            _network(scene).vocabulary.encode(sentence[len(left) :]) for sentence in scene.complete(left)
        )
        return _network(scene).backbone, [], left, 5, max(map(len, added), default=0) + 1

    for turn, scene in enumerate(_scenes(model, device, examples)):
        scene.complete("A")  # The first one reads the article, as the completer does before any key.
        caption = scene.example.captions[0]
        yield partial(suggest, scene, caption[: len(caption) * (turn % 3 + 1) // 4])


def generate_afresh(
    device: str, examples: Sequence[Example], jobs: Sequence[Job]
) -> Iterator[Callable[[], None]]:
    network = VisionLanguageNetwork(jobs[0][0], None)  # For its fp32 model and its one-tile processor.
    model, processor = network.model.to(pick_device(device)), network.processor
    model.generate(**processor.tokenizer("A", return_tensors="pt").to(model.device), max_new_tokens=2)

    def generate(example: Example, phrases: list[str], typed: str, beams: int, length: int) -> None:
        text = f"{example.section_text[:BASELINE_CHARACTERS]}\n{vlm_prompts.caption_task(phrases)}"
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True) + f" {typed}".rstrip()
        inputs = processor(text=prompt, images=[load_image(example.image or "")], return_tensors="pt")
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        model.generate(
            **inputs.to(model.device), num_beams=beams, num_return_sequences=beams, do_sample=False, **lengths
        )

    return (partial(generate, example, *job[1:]) for example, job in zip(examples, jobs, strict=True))
