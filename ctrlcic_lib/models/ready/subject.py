"""Settling what a picture shows: the prior proposes, and CLIP and a vision-language model look."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from scipy.special import softmax
from torch.nn.functional import normalize

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import content_words
from ctrlcic_lib.data.features import embed_texts, load_open_clip
from ctrlcic_lib.models.ready.candidates import Candidate, candidates
from ctrlcic_lib.models.ready.prior import Prior

SHORTLIST, KINDS_KEPT, SHARE_WEIGHT = 16, 3, 0.3
CLIP_TOKENS = 16  # Of CLIP's 77. The weights were fitted on subjects cut to this.
GENERAL = ("kind", "description")  # The sources that come from the picture alone.
Evidence = dict[Candidate, dict[str, float]]


class SubjectModel:
    """A softmax over candidates. Its few weights, in subject.json, are fitted on validation pictures."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        settings = json.loads((folder / "subject.json").read_bytes())
        self.prior, self.weights, self.device = Prior.load(folder / "prior.json"), settings["weights"], device
        self.clip, self._transform, self._tokenizer = load_open_clip(settings["clip"], device)

    def __call__(
        self, example: Example, image: Image | None, describe: Callable[[], str]
    ) -> list[tuple[str, float]]:
        evidence = self.evidence(example, image, describe)
        shares = (
            softmax([score(features, self.weights) for features in evidence.values()]) if evidence else []
        )
        return sorted(
            zip((one.subject for one in evidence), map(float, shares), strict=True), key=lambda pair: -pair[1]
        )

    @torch.no_grad()
    def evidence(self, example: Example, image: Image | None, describe: Callable[[], str]) -> Evidence:
        likeliest = sorted(
            candidates(example), key=lambda one: (one.source != "topic", -self.prior.logit(one))
        )
        found = {one: {one.source: 1.0, "prior": self.prior.logit(one)} for one in likeliest[:SHORTLIST]}
        if image is None:
            return found
        picture = self.clip.encode_image(self._transform(image)[None].to(self.device), normalize=True)[0]
        kinds = 100 * (self._kinds @ picture).cpu().numpy()
        names, shares = list(self.prior.kinds), np.array(list(self.prior.kinds.values()))
        for row in np.argsort(-(kinds + SHARE_WEIGHT * shares))[:KINDS_KEPT]:
            found[Candidate(names[row], "kind")] = {"kind": 1.0}
        description = describe()
        for one, features in found.items():
            features["described"] = float(bool(content_words(one.subject) & content_words(description)))
        if description:
            found[Candidate(description, "description")] = {"description": 1.0}
        found = {one: found[one] for one in {one.subject: one for one in reversed(found)}.values()}

        cosines = 100 * (self._embed([one.subject for one in found]) @ picture).cpu().numpy()
        general = max([kinds.max(), *cosines[[one.source in GENERAL for one in found]]])
        for features, cosine in zip(found.values(), cosines, strict=True):
            features["clip"] = float(cosine - general)
        return found

    @cached_property
    def _kinds(self) -> torch.Tensor:
        return self._embed(list(self.prior.kinds))

    def _embed(self, texts: list[str]) -> torch.Tensor:
        prompts = [f"A picture of {text}." for text in texts]
        return normalize(embed_texts(self.clip, self._tokenizer(prompts, CLIP_TOKENS).to(self.device)))


def score(features: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return sum(weights.get(name, 0.0) * value for name, value in features.items())
