"""The stages before training: image features and relevance scores, cached in the run folder."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.pretrained import revision_of
from ctrlcic_lib.core.storage import building, digest, stamp_of
from ctrlcic_lib.data.features import encode_examples
from ctrlcic_lib.highlights.relevance import RelevanceScorer, ScoreTable
from ctrlcic_lib.models.methods import T5_METHODS
from ctrlcic_lib.training.data import TrainingData
from ctrlcic_lib.workspace.corpora import Selection
from ctrlcic_lib.workspace.run import Role, Run, exclusive
from ctrlcic_lib.workspace.workers import delegate

Arrays = dict[str, np.ndarray]


def trains_t5(run: Run) -> bool:
    return any(method in T5_METHODS for method in run.params.methods)


def features_stamp(run: Run, examples: Selection) -> str | None:
    return digest([run.params.image_encoder, examples.image_digest]) if examples.has_images else None


def scores_stamp(run: Run, role: Role) -> str:
    return digest([run.params.pick("scorer", "context_tokens"), run.examples(role).text_digest])


def cache_features(run: Run) -> dict[Role, np.ndarray]:
    """Features of each training corpus that has images. Only the T5 methods use them."""
    roles = [role for role in run.training_roles if trains_t5(run) and run.examples(role).has_images]
    return {role: features_of(run, role) for role in roles}


@exclusive
def features_of(run: Run, role: Role) -> np.ndarray:
    """[example, width], memory-mapped, for a role that has images."""
    examples, encoder = run.examples(role), run.params.image_encoder
    folder, stamp = run.folder / "features" / role, str(features_stamp(run, examples))

    def encode(rows: range) -> dict[str, np.ndarray]:
        return {"features": encode_examples(examples[rows.start : rows.stop], encoder, run.device)}

    if stamp_of(folder) != stamp and not delegate(run, features_of, role):
        _cache_arrays(run, folder, stamp, len(examples), 16, "Image features", encode)
        library, _, name = encoder.partition(":")
        run.record("model_revisions", {name: revision_of(name) if library == "transformers" else None})
    return np.load(folder / "features.npy", mmap_mode="r")


def load_scorer(run: Run) -> RelevanceScorer:
    scorer = RelevanceScorer(run.params.scorer, run.params.context_tokens, run.device)
    run.record("model_revisions", {run.params.scorer: revision_of(run.params.scorer)})
    return scorer


def cache_scores(run: Run, scorer: RelevanceScorer) -> dict[Role, ScoreTable]:
    return {role: scores_of(run, role, scorer) for role in run.training_roles}


@exclusive
def scores_of(run: Run, role: Role, scorer: RelevanceScorer | None = None) -> ScoreTable:
    folder, stamp = run.folder / "scores" / role, scores_stamp(run, role)
    if stamp_of(folder) != stamp and not delegate(run, scores_of, role):
        data, model = TrainingData(run.examples(role)), scorer or load_scorer(run)

        def score(rows: range) -> dict[str, np.ndarray]:
            examples, captions = zip(*map(data.pair, rows), strict=True)
            return ScoreTable.arrays(model([example.section_text for example in examples], captions))

        _cache_arrays(run, folder, stamp, len(data.pairs), 8, "Relevance scores", score)
    return ScoreTable(folder)


def _cache_arrays(
    run: Run, folder: Path, stamp: str, total: int, batch: int, label: str, compute: Callable[[range], Arrays]
) -> None:
    """Join what `compute` gives for each batch into one .npy file for each name, holding one part at a time."""

    def write(batches: list[range], file: Path) -> None:
        results = [compute(rows) for rows in batches]
        save_file({name: np.concatenate([result[name] for result in results]) for name in results[0]}, file)

    with run.checkpoints(folder, stamp) as checkpoints, building(folder, stamp) as draft:
        parts = processes.in_parts(checkpoints, total, batch, label, write)
        for name, first in load_file(parts[0]).items() if processes.rank() == 0 else ():
            starts = np.cumsum([0, *(len(load_file(part)[name]) for part in parts)]).tolist()
            shape = (starts[-1], *first.shape[1:])
            joined = np.lib.format.open_memmap(draft / f"{name}.npy", "w+", first.dtype, shape)
            for part, (start, stop) in zip(parts, pairwise(starts), strict=True):
                joined[start:stop] = load_file(part)[name]
            joined.flush()


def training_data(run: Run, role: Role = "train") -> TrainingData:
    """What notebooks 01 and 02 cached. It is never computed here."""
    data, features, scores = TrainingData(run.examples(role)), run.folder / "features", run.folder / "scores"
    if trains_t5(run) and (stamp := features_stamp(run, run.examples(role))):
        if stamp_of(features / role) != stamp:
            raise run.missing("image features", "01_data")
        data.features = np.load(features / role / "features.npy", mmap_mode="r")
    if stamp_of(scores / role) != scores_stamp(run, role):
        raise run.missing("relevance scores", "02_relevance_scoring")
    data.scores = ScoreTable(scores / role)
    return data
