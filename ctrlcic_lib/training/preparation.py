"""What is computed once before training: image features and relevance scores."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from ctrlcic_lib.core import processes, registry
from ctrlcic_lib.core.cache import Cached
from ctrlcic_lib.core.pretrained import computing_in, pick_device
from ctrlcic_lib.core.tensors import stored_array
from ctrlcic_lib.data.features import encode_examples, text_encoder
from ctrlcic_lib.data.selection import Selection
from ctrlcic_lib.highlights.relevance import RelevanceScorer, ScoreTable, scores_of
from ctrlcic_lib.training.data import TrainingData

Arrays = dict[str, np.ndarray]


@dataclass
class Prepared:
    """Examples, and their cached arrays under `root`. A scorer is a model's name, a registered name or a function."""

    examples: Selection
    root: Path
    role: str = "train"
    precision: str = "fp32"

    def features_result(self, encoder: str) -> Cached | None:
        if not self.examples.has_images:
            return None
        return self._cached(f"features/{self.role}", encoder, self.examples.image_digest)

    def caption_vectors_result(self, encoder: str) -> Cached:
        return self._cached(f"features/{self.role}_captions", encoder, self.examples.text_digest)

    def scores_result(self, scorer: Any, context_tokens: int) -> Cached:
        scorer = resolve_scorer(scorer)
        name = scorer if isinstance(scorer, str) else getattr(scorer, "name", registry.name_of(scorer))
        settings = {"scorer": name, "context_tokens": context_tokens}
        code = None if isinstance(scorer, str) else scorer
        return self._cached(f"scores/{self.role}", settings, self.examples.text_digest, code=code)

    def features(self, encoder: str, device: str, again: bool = False) -> np.ndarray | None:
        """[example, width], memory-mapped. None where no example has a picture."""

        def encode(rows: range) -> Arrays:
            return {
                "features": encode_examples(
                    self.examples[rows.start : rows.stop], encoder, pick_device(device)
                )
            }

        result = self.features_result(encoder)
        if result is None:
            return None
        if again or not result.is_current:
            with computing_in(self.precision, device):
                _compute(result, len(self.examples), 16, "Image features", encode)
        return stored_array(result.folder / "features.npy")

    def caption_vectors(self, encoder: str, device: str, again: bool = False) -> np.ndarray:
        """[pair, width], memory-mapped."""
        result = self.caption_vectors_result(encoder)
        data = TrainingData(self.examples)

        def encode(rows: range) -> Arrays:
            return {"features": tower([data.pair(row)[1] for row in rows])}

        if again or not result.is_current:
            tower = text_encoder(encoder, pick_device(device))
            with computing_in(self.precision, device):
                _compute(result, len(data.pairs), 128, "Caption vectors", encode)
        return stored_array(result.folder / "features.npy")

    def scores(self, scorer: Any, context_tokens: int, device: str, again: bool = False) -> ScoreTable:
        result = self.scores_result(scorer, context_tokens)
        data = TrainingData(self.examples)

        def score(rows: range) -> Arrays:
            examples, captions = zip(*map(data.pair, rows), strict=True)
            return ScoreTable.arrays(scores_of(model, examples, captions))

        if again or not result.is_current:
            model = load_scorer(scorer, context_tokens, device)
            # A user's own scorer keeps the precision that it chose.
            with computing_in(self.precision if isinstance(model, RelevanceScorer) else "fp32", device):
                _compute(result, len(data.pairs), 8, "Relevance scores", score)
        return ScoreTable(result.folder)

    def _cached(self, name: str, *inputs: Any, code: Any = None) -> Cached:
        lowered = [] if self.precision == "fp32" else [self.precision]
        return Cached(self.root / name, *inputs, *lowered, root=self.root, code=code)


def load_scorer(scorer: Any, context_tokens: int, device: str) -> Any:
    scorer = resolve_scorer(scorer)
    return RelevanceScorer(scorer, context_tokens, pick_device(device)) if isinstance(scorer, str) else scorer


def resolve_scorer(scorer: Any) -> Any:
    is_model = isinstance(scorer, str) and scorer not in registry.names("scorer")
    return scorer if is_model else registry.resolve(scorer, "scorer").value


def _compute(result: Cached, total: int, batch: int, label: str, compute: Callable[[range], Arrays]) -> None:
    """Join what `compute` gives for each batch into one .npy file for each name, holding one part at a time."""

    def write(batches: list[range], file: Path) -> None:
        computed = [compute(rows) for rows in batches]
        joined = {name: np.concatenate([arrays[name] for arrays in computed]) for name in computed[0]}
        file.write_bytes(save(joined))

    with result.building() as (draft, checkpoints):
        parts = processes.in_parts(checkpoints, total, batch, label, write)
        if processes.rank() == 0:
            for name in load_file(parts[0]):
                _join(parts, name, draft / f"{name}.npy")


def _join(parts: list[Path], name: str, file: Path) -> None:
    """The file is unmapped on return, or Windows could not rename its folder."""
    first = load_file(parts[0])[name]
    starts = np.cumsum([0, *(len(load_file(part)[name]) for part in parts)]).tolist()
    joined = np.lib.format.open_memmap(file, "w+", first.dtype, (starts[-1], *first.shape[1:]))
    for part, (start, stop) in zip(parts, pairwise(starts), strict=True):
        joined[start:stop] = load_file(part)[name]
    joined.flush()
