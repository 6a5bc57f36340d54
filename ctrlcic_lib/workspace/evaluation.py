"""The evaluation stage: every system's predictions, then metrics.json."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.pretrained import revision_of
from ctrlcic_lib.core.processes import in_parts
from ctrlcic_lib.core.storage import building, digest, read_versioned, stamp_of, write_text, write_versioned
from ctrlcic_lib.data.export import write_csv
from ctrlcic_lib.evaluation import cost, reference
from ctrlcic_lib.evaluation.clip import ClipScorer
from ctrlcic_lib.evaluation.metrics import score_system
from ctrlcic_lib.evaluation.predictions import EXAMPLES_AT_ONCE, Prediction, Protocol, predict
from ctrlcic_lib.evaluation.tables import SYSTEM_LABELS
from ctrlcic_lib.models.base import Captioner
from ctrlcic_lib.models.ctrl_cic.captioner import T5Captioner
from ctrlcic_lib.models.loading import load_captioner
from ctrlcic_lib.models.methods import VLM
from ctrlcic_lib.models.remote.captioner import RemoteCaptioner
from ctrlcic_lib.models.spec import SHIPPED, weights_digest
from ctrlcic_lib.models.trivial import Reference
from ctrlcic_lib.workspace.models import trained_model
from ctrlcic_lib.workspace.remote import client_for, scored_examples
from ctrlcic_lib.workspace.run import Run, exclusive
from ctrlcic_lib.workspace.workers import delegate

TRIVIAL = ("reference", "copy", "template")
REMOTE = ("remote", "remote_described")
# The same weights with plain greedy decoding, to show what our decoding adds.
ABLATIONS = {"p_ctrl_phrase_unguided": "p_ctrl_phrase", "r_ctrl_boost_constant": "r_ctrl_boost"}


def systems(run: Run) -> list[str]:
    chosen = {*TRIVIAL, *run.params.methods, *run.params.pretrained}
    chosen |= {name for name, method in ABLATIONS.items() if run.params.ablations and method in chosen}
    return [name for name in SYSTEM_LABELS if name in chosen]


def load_system(run: Run, system: str) -> Captioner:
    device = run.params.device
    if system == "reference":
        return Reference()
    if system in REMOTE:
        return RemoteCaptioner(client_for(run, str(run.params.remote_model)), system == "remote_described")
    if system in ("zero_shot", "text_only"):
        run.record("model_revisions", {run.params.vlm_backbone: revision_of(run.params.vlm_backbone)})
        return load_captioner(f"{system}:{run.params.vlm_backbone}", device=device)
    if system in ("ready", *TRIVIAL):
        return load_captioner(system, device=device)
    captioner = load_captioner(trained_model(run, ABLATIONS.get(system, system)), device=device)
    if system in ABLATIONS and isinstance(captioner, T5Captioner):
        captioner.adaptive = False
    return captioner


@exclusive
def predict_all(run: Run) -> list[Prediction]:
    """Caption the test set with each system that has not done so yet, and export JSON Lines and CSV."""
    stamps = {
        system: _stamp(run, system) for system in systems(run)
    }  # A missing model stops it before any work.
    for system, stamp in stamps.items():
        is_current = stamp_of(run.folder / "predictions" / system) == stamp
        if not is_current and (system in (*TRIVIAL, *REMOTE) or not delegate(run, predict_system, system)):
            predict_system(run, system)
    predictions = saved_predictions(run)
    write_text(run.folder / "predictions.jsonl", _json_lines(predictions))
    flat = (
        asdict(p) | {"spans": json.dumps(p.spans), "highlights": " | ".join(p.highlights)}
        for p in predictions
    )
    write_csv(run.folder / "predictions.csv", flat)
    return predictions


def predict_system(run: Run, system: str) -> None:
    folder, stamp = run.folder / "predictions" / system, _stamp(run, system)
    captioner, examples = load_system(run, system), scored_examples(run)

    def write(batches: list[range], file: Path) -> None:
        rows = predict(system, captioner, examples, _protocol(run), system in ("ready", VLM), batches)
        file.write_text(_json_lines(rows), encoding="utf-8")

    with run.checkpoints(folder, stamp) as checkpoints, building(folder, stamp) as draft:
        parts = in_parts(checkpoints, len(examples), EXAMPLES_AT_ONCE, f"Captioning with {system}", write)
        with (draft / "captions.jsonl").open("wb") as joined:
            joined.writelines(part.read_bytes() for part in parts)


def saved_predictions(run: Run) -> list[Prediction]:
    predictions = []
    for system in systems(run):
        folder = run.folder / "predictions" / system
        if stamp_of(folder) != _stamp(run, system):
            raise run.missing(f"predictions of {system}", "04_evaluation")
        with (folder / "captions.jsonl").open(encoding="utf-8") as lines:
            predictions += [Prediction(**json.loads(line)) for line in lines]
    return predictions


@exclusive
def evaluate(run: Run, predictions: list[Prediction]) -> dict[str, Any]:
    """Score every system and write metrics.json."""
    examples, clip = {example.id: example for example in scored_examples(run)}, clip_scorer(run)
    scores, baseline = {}, None
    for system in systems(run):
        scores[system] = score_system([p for p in predictions if p.system == system], examples, clip)
        if system == "reference":  # Against itself it would score full marks.
            scores[system] = {setting: scores[system][setting] for setting in ("one", "two")}
            for setting in scores[system].values():
                del setting["cider"]
        elif system in TRIVIAL:
            del scores[system]["swap"]
        elif system not in REMOTE:  # Their replies come from the cache, and would time the disk.
            measured = cost.measure_cost(load_system(run, system), scored_examples(run))
            baseline = baseline or measured["seconds"]["value"]
            scores[system]["cost"] = measured | {
                "relative_time": {"value": measured["seconds"]["value"] / baseline}
            }
        print(f"Scored {system}", flush=True)

    own = sum(bool(example.highlight_sets) for example in examples.values())
    chooser = run.params.highlight_model
    source = f"highlights that {chooser} chose" if chooser else "highlights of their own"
    variants = {
        "highlights": f"{own} examples have {source}; the offline picker chose for {len(examples) - own}.",
        "diversity": f"Div-n is over up to {run.params.sets_per_example} captions of an image with one highlight, and "
        f"{run.params.pairs_per_example} with two; the paper's is over 5.",
        "cost": f"{cost.METHOD} Device: {run.device}.",
        "coco": f"{reference.COCO_VARIANT}.",
        "paper": f"As in {reference.PAPER_VARIANT}.",
        "meteor": reference.meteor_variant([e.captions for e in examples.values() if e.captions]) + ".",
    } | ({} if isinstance(clip, str) else {"clip": f"{clip.variant}."})
    metrics = {
        "split": run.params.test_split,
        "examples": len(examples),
        "variants": variants,
        "systems": scores,
    }
    write_versioned(run.folder / "metrics.json", metrics)
    return metrics


def saved_metrics(run: Run) -> dict[str, Any]:
    path = run.folder / "metrics.json"
    newest = max(file.stat().st_mtime for file in run.folder.glob("predictions/*/captions.jsonl"))
    if not path.exists() or path.stat().st_mtime < newest:
        raise run.missing("metrics", "04_evaluation")
    return read_versioned(path)


def clip_scorer(run: Run) -> ClipScorer | str:
    if run.params.clip_model is None:
        return "clip_model is not set"
    try:
        return ClipScorer(run.params.clip_model, run.device)
    except InputError as error:
        print(f"CLIP scores not computed. {error}")
        return str(error)


def _protocol(run: Run) -> Protocol:
    return Protocol(**run.params.pick("sets_per_example", "pairs_per_example", "seed"))


def _stamp(run: Run, system: str) -> str:
    method, examples = ABLATIONS.get(system, system), scored_examples(run)
    if method in run.params.methods:
        model = stamp_of(trained_model(run, method))
    elif system in REMOTE:
        model = digest([run.params.pick("remote_model", "api_url", "api_max_tokens", "api_temperature")])
    else:
        model = weights_digest(SHIPPED / VLM) if system == "ready" else run.params.vlm_backbone
    return digest(
        [
            system,
            model,
            version("ctrlcic"),
            asdict(_protocol(run)),
            examples.text_digest,
            examples.image_digest,
        ]
    )


def _json_lines(predictions: Iterable[Prediction]) -> str:
    return "".join(json.dumps(asdict(prediction), ensure_ascii=False) + "\n" for prediction in predictions)
