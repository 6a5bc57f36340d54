"""The completers of a run: their data, their training, and whether they are current."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ctrlcic_lib.core.storage import building, digest, stamp_of
from ctrlcic_lib.data.bigfile import BigFile
from ctrlcic_lib.models.icap.captioner import LstmCaptioner, load_completer
from ctrlcic_lib.models.icap.spec import PRECOMPUTED, LstmSpec
from ctrlcic_lib.models.methods import COMPLETERS
from ctrlcic_lib.training.data import TrainingData
from ctrlcic_lib.workspace.preparation import features_of, features_stamp
from ctrlcic_lib.workspace.run import Role, Run, exclusive
from ctrlcic_lib.workspace.sources import locate

LEAST_VALIDATION = 10  # With fewer examples, the choice of an epoch would be chance.
_SETTINGS = (
    "seed",
    "completer_width",
    "completer_epochs",
    "completer_batch_size",
    "completer_learning_rate",
    "completer_dropout",
    "min_word_count",
)


def image_encoder(run: Run) -> str | None:
    if run.params.precomputed_features:
        return f"{PRECOMPUTED}{locate(run.params.precomputed_features)}"
    return run.params.image_encoder if run.examples("completer_train").has_images else None


def completer_data(run: Run, role: Role) -> TrainingData:
    """Examples with their image features, which are computed once. A missing picture is a row of zeros."""
    examples, encoder = run.examples(role), image_encoder(run)
    if encoder is None:
        return TrainingData(examples, np.zeros((len(examples), 1), dtype=np.float32))
    if encoder.startswith(PRECOMPUTED):
        return TrainingData(examples, BigFile(encoder.removeprefix(PRECOMPUTED)).rows(e.id for e in examples))
    if examples.has_images:
        return TrainingData(examples, features_of(run, role))
    width = features_of(run, "completer_train").shape[1]
    return TrainingData(examples, np.zeros((len(examples), width), dtype=np.float32))


@exclusive
def train_method(run: Run, method: str) -> Path:
    """Finished work is not done again. ABD-Cap's backward decoder is trained first, as a model of its own."""
    from ctrlcic_lib.models.icap.training import train_completer

    folder, stamp, recipe = run.folder / "models" / method, model_stamp(run, method), COMPLETERS[method]
    if stamp_of(folder) == stamp:
        print(f"{folder.relative_to(run.folder)} is up to date")
        return folder
    backward = train_method(run, f"show_and_tell_backward_{recipe.level}") if recipe.kind == "abd" else None
    data = completer_data(run, "completer_train")
    can_choose = len(run.examples("completer_val")) >= LEAST_VALIDATION
    validation = completer_data(run, "completer_val") if can_choose else None
    run.record("data_hash", {"completer": run.corpus("completer_train").fingerprint})
    with run.checkpoints(folder, stamp) as checkpoints, building(folder, stamp) as draft:
        encoder = image_encoder(run)
        spec = train_completer(method, data, validation, encoder, run.params, backward, draft, checkpoints)
        record = {"examples": len(data.examples), "settings": run.params.pick(*_SETTINGS)}
        replace(spec, training=record | spec.training).save(draft)
    return folder


def trained_completer(run: Run, method: str) -> LstmCaptioner:
    """A model that was trained with this run's parameters. It is never trained here."""
    if stamp_of(run.folder / "models" / method) != model_stamp(run, method):
        raise run.missing(f"trained {method} model", "06_caption_completion")
    return load_completer(run.folder / "models" / method, run.device)


def featured(run: Run) -> str | None:
    """The completer to annotate with: ours if the run has it. It is not chosen by its scores on the test set."""
    order = ["infill", "abd", "forward", "backward"]
    return min(run.params.completers, key=lambda name: order.index(COMPLETERS[name].kind), default=None)


def training_records(run: Run) -> dict[str, dict]:
    return {
        method: LstmSpec.load(run.folder / "models" / method).training for method in run.params.completers
    }


def data_stamp(run: Run, role: Role) -> str:
    examples = run.examples(role)
    if run.params.precomputed_features:
        features = digest([image_encoder(run), np.asarray(completer_data(run, role).features).tobytes()])
        return digest([examples.text_digest, features])
    return digest([examples.text_digest, features_stamp(run, examples)])


def model_stamp(run: Run, method: str) -> str:
    attention_only = run.params.attention_only and COMPLETERS[method].kind == "abd"
    data = [data_stamp(run, "completer_train"), data_stamp(run, "completer_val")]
    return digest([method, run.params.pick(*_SETTINGS), attention_only, data])
