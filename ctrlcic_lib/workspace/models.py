"""The training stage: which models a run holds, what each starts from, and whether it is current."""

import shutil
from dataclasses import replace
from pathlib import Path

from ctrlcic_lib.core.pretrained import revision_of
from ctrlcic_lib.core.storage import building, digest, stamp_of
from ctrlcic_lib.models.ctrl_cic.training import PREDICTOR, train_t5
from ctrlcic_lib.models.methods import T5_METHODS, VLM
from ctrlcic_lib.models.spec import PREDICTOR_WEIGHTS, SHIPPED, ModelSpec, weights_digest
from ctrlcic_lib.training.data import TrainingData
from ctrlcic_lib.workspace.preparation import features_stamp, scores_stamp, training_data
from ctrlcic_lib.workspace.run import Role, Run, exclusive
from ctrlcic_lib.workspace.workers import delegate

_LOOP = (
    "seed",
    "precision",
    "lora_rank",
    "learning_rate",
    "warmup_steps",
    "dropout",
    "epochs",
    "context_tokens",
)


@exclusive
def train_method(run: Run, method: str) -> Path:
    """Train on the corpus, then on the second one if there is one. Finished work is not done again."""
    if _needs_predictor(method):
        train_method(run, PREDICTOR)
    for role in run.training_roles:
        folder, stamp = _folder(run, method, role), _stamp(run, method, role)
        if stamp_of(folder) == stamp:
            print(f"{folder.relative_to(run.folder)} is up to date")
            continue
        if delegate(run, train_method, method):
            return _folder(run, method, run.training_roles[-1])
        start = _folder(run, method, "train") if role == "second" else _shipped_start(run, method)
        with run.checkpoints(folder, stamp) as checkpoints, building(folder, stamp) as draft:
            if method == VLM:
                from ctrlcic_lib.models.vlm.training import train_vlm

                spec, losses = train_vlm(
                    TrainingData(run.examples(role)), run.params, start, draft, checkpoints
                )
            else:
                spec, losses = train_t5(
                    method, training_data(run, role), run.params, start, draft, checkpoints
                )
            if _needs_predictor(method):
                shutil.copy(_folder(run, PREDICTOR, role) / PREDICTOR_WEIGHTS, draft)
            record = {
                "revision": revision_of(spec.backbone),
                "examples": len(run.examples(role)),
                "continues": start and ("first stage" if role == "second" else f"shipped {start.name}"),
                "settings": _settings(run, method),
                "losses": losses,
            }
            replace(spec, training=record).save(draft)
        run.record("model_revisions", {spec.backbone: record["revision"]})
    return folder


def trained_model(run: Run, method: str) -> Path:
    """The folder of a model that was trained with this run's parameters. It is never trained here."""
    role = run.training_roles[-1]
    if stamp_of(_folder(run, method, role)) != _stamp(run, method, role):
        raise run.missing(f"trained {method} model", "03_training")
    return _folder(run, method, role)


def loss_curves(run: Run) -> dict[str, list[tuple[int, float]]]:
    """Each method's loss on the first corpus."""
    return {
        method: ModelSpec.load(_folder(run, method, "train")).training["losses"]
        for method in run.params.methods
    }


def _needs_predictor(method: str) -> bool:
    return method in T5_METHODS and T5_METHODS[method].control == "weights"


def _folder(run: Run, method: str, role: Role) -> Path:
    return run.folder / ("models" if role == run.training_roles[-1] else "first_stage") / method


def _shipped_start(run: Run, method: str) -> Path | None:
    folder, params = SHIPPED / {PREDICTOR: "r_ctrl"}.get(method, method), run.params
    if not (params.start_from_shipped and folder.exists()):
        return None
    spec, backbone = ModelSpec.load(folder), params.vlm_backbone if method == VLM else params.backbone
    return folder if (spec.backbone, spec.lora_rank) == (backbone, params.lora_rank) else None


def _settings(run: Run, method: str) -> dict[str, object]:
    """The parameters that this method's weights depend on."""
    if method == PREDICTOR:
        return run.params.pick(*_LOOP, "backbone", "predictor_batch_size", "predictor_max_steps")
    names = [
        *_LOOP,
        "batch_size",
        "max_steps",
        "caption_tokens",
        "vlm_backbone" if method == VLM else "backbone",
    ]
    if method in T5_METHODS and T5_METHODS[method].trained_on == "words":
        names += ["theta", "max_highlight_words"]
    return run.params.pick(*names, *{"r_ctrl": ["alpha"], "r_ctrl_boost": ["boost"]}.get(method, []))


def _stamp(run: Run, method: str, role: Role) -> str:
    if method == VLM:
        data = [run.examples(role).text_digest, run.examples(role).image_digest]
    else:
        data = [scores_stamp(run, role), features_stamp(run, run.examples(role)) or ""]
    if role == "second":
        start = _stamp(run, method, "train")
    else:
        shipped = _shipped_start(run, method)
        start = weights_digest(shipped) if shipped else ""
    predictor = _stamp(run, PREDICTOR, role) if _needs_predictor(method) else None
    return digest([method, _settings(run, method), data, start, predictor])
