"""What a picture may show, how likely each guess is to be true, and which are worth the risk of saying."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from scipy.special import expit, logit, softmax
from torch import Tensor
from torch.nn.functional import normalize

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.tensors import halve_in_memory
from ctrlcic_lib.core.text import content_words
from ctrlcic_lib.data.features import embed_texts, load_open_clip
from ctrlcic_lib.models.ready.candidates import candidates
from ctrlcic_lib.models.ready.hints import Hints
from ctrlcic_lib.models.ready.prior import Prior

SHORTLIST, KINDS_KEPT, SHARE_WEIGHT = 16, 3, 0.3
CLIP_TOKENS = 16  # Of CLIP's 77. The weights were fitted on subjects cut to this.
# A title may be "Featured image", so it counts as an unlikely name until CLIP clearly agrees.
TITLE_PRIOR = -6.0
# What a reader loses by a false subject, by one as vague as "A map", and by none. A true name costs nothing.
FALSE_COST, VAGUE_COST, SILENCE_COST = 5.0, 0.4, 1.0
Features = dict[str, float]


@dataclass(frozen=True)
class Guess:
    subject: str
    features: Features
    probability: float  # That it is true. Several may be: "Eileen Collins" and "A portrait".

    @property
    def is_vague(self) -> bool:
        return "in_text" not in self.features

    @property
    def expected_cost(self) -> float:
        return (1 - self.probability) * FALSE_COST + self.probability * (VAGUE_COST if self.is_vague else 0)

    @property
    def is_worth_saying(self) -> bool:
        return self.expected_cost < SILENCE_COST


class SubjectModel:
    """A logistic regression on each candidate. Its few weights, in subject.json, are fitted on validation pictures."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        settings = json.loads((folder / "subject.json").read_bytes())
        self.prior, self.weights, self.device = Prior.load(folder / "prior.json"), settings["weights"], device
        self.clip, self._transform, self._tokenizer = load_open_clip(settings["clip"], device)
        halve_in_memory(self.clip)

    def __call__(self, example: Example, image: Image | None, describe: Callable[[], str]) -> list[Guess]:
        """The least expected cost first. The slow description is asked for only if no name is worth saying."""
        picture = None if image is None else self.embed_picture(image)
        guesses = guesses_from(self.names(example, picture), self.weights)
        if picture is not None and not any(guess.is_worth_saying for guess in guesses):
            guesses += guesses_from(self.kinds(picture, describe()), self.weights)
        distinct: dict[str, Guess] = {}
        for guess in sorted(guesses, key=lambda guess: guess.expected_cost):
            distinct.setdefault(guess.subject, guess)
        return list(distinct.values())

    @torch.no_grad()
    def embed_picture(self, image: Image) -> Tensor:
        return self.clip.encode_image(self._transform(image)[None].to(self.device), normalize=True)[0]

    def names(self, example: Example, picture: Tensor | None) -> dict[str, Features]:
        """The evidence for what the article names, and for the picture's own titles."""
        hints = Hints(example)
        likeliest = sorted(
            candidates(example),
            key=lambda name: (name.source != "topic", not hints.name(name.subject), -self.prior.logit(name)),
        )
        evidence = {
            name.subject: {
                "in_text": 1.0,
                "topic": float(name.source == "topic"),
                "noun": float(name.source == "noun"),
                "prior": self.prior.logit(name),
                "hinted": float(hints.name(name.subject)),
            }
            for name in likeliest[:SHORTLIST]
        }
        if picture is None:
            return evidence
        for title in hints.subjects:
            evidence.setdefault(title, {"in_text": 1.0, "prior": TITLE_PRIOR, "hinted": 1.0})
        if evidence:
            cosines = _cosines(self._embed(list(evidence)), picture)
            nearest_kind = _cosines(self._kind_vectors, picture).max()
            for features, cosine in zip(evidence.values(), cosines, strict=True):
                features["clip_over_kinds"] = float(cosine - nearest_kind)
                features["clip_over_names"] = float(cosine - cosines.max())
        return evidence

    def kinds(self, picture: Tensor, description: str) -> dict[str, Features]:
        """The evidence for the likeliest kinds of picture, and for the description. None of it is the article's."""
        kinds, cosines = list(self.prior.kinds), _cosines(self._kind_vectors, picture)
        likelihoods = softmax(cosines + SHARE_WEIGHT * np.array(list(self.prior.kinds.values())))
        evidence = {}
        if description:
            [cosine] = _cosines(self._embed([description]), picture)
            evidence[description] = {"description": 1.0, "description_clip": float(cosine - cosines.max())}
        for row in np.argsort(-likelihoods)[:KINDS_KEPT]:
            evidence[kinds[row]] = {
                "kind": 1.0,
                "kind_clip": float(logit(likelihoods[row].clip(1e-6, 1 - 1e-6))),
                "kind_described": float(bool(content_words(kinds[row]) & content_words(description))),
            }
        return evidence

    @cached_property
    def _kind_vectors(self) -> Tensor:
        return self._embed(list(self.prior.kinds))

    def _embed(self, texts: list[str]) -> Tensor:
        prompts = [f"A picture of {text}." for text in texts]
        return normalize(embed_texts(self.clip, self._tokenizer(prompts, CLIP_TOKENS).to(self.device)))


def guesses_from(evidence: Mapping[str, Features], weights: Mapping[str, float]) -> list[Guess]:
    return [
        Guess(subject, features, float(expit(sum(weights[name] * features[name] for name in features))))
        for subject, features in evidence.items()
    ]


def shares(guesses: Sequence[Guess]) -> list[tuple[str, float]]:
    """For each guess, the chance that it is the first true one. So the best keeps its own, and they sum to 1 at most."""
    all_false, chances = 1.0, []
    for guess in guesses:
        chances.append((guess.subject, all_false * guess.probability))
        all_false *= 1 - guess.probability
    return sorted(chances, key=lambda pair: -pair[1])


def _cosines(texts: Tensor, picture: Tensor) -> np.ndarray:
    return 100 * (texts @ picture).cpu().numpy()
