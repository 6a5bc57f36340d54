"""Fits the ready model's subject step: python scripts/fit_subjects.py --text WIKIPEDIA_TEXT --pictures WIKIPEDIA_IMAGES

The prior learns from every caption of the text corpus. The weights that join it to CLIP and the vision-language model
are fitted on the validation pictures, whose acceptable subjects in val_subjects.jsonl are model-labelled.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import ctrlcic_lib as cc
from ctrlcic_lib.models.loading import READY
from ctrlcic_lib.models.ready.prior import Prior

FEATURES = ["topic", "section", "name", "noun", "kind", "description", "prior", "clip", "described"]
FOLDS, PENALTY = 6, 0.1


def fit(cases):
    def loss(weights):
        lost = (
            logsumexp(rows @ weights) - logsumexp(rows[right] @ weights)
            for rows, right in cases
            if right.any()
        )
        return sum(lost) + PENALTY * weights @ weights

    return minimize(loss, np.zeros(len(FEATURES)), method="L-BFGS-B").x


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", help="leave it out to keep the prior")
parser.add_argument("--pictures", required=True)
options = parser.parse_args()
if options.text:
    Prior.fit(cc.read_corpus(options.text)).save(READY / "prior.json")

lines = Path(__file__).with_name("val_subjects.jsonl").read_bytes().splitlines()
labels, ready, cases = {one["id"]: one["subjects"] for one in map(json.loads, lines)}, cc.load_captioner(), []
for example in cc.read_corpus(options.pictures).split("val"):
    scene = ready.prepare(example)
    evidence = ready.subject_model.evidence(
        example, scene.encoded.image, lambda scene=scene: ready.describe(scene)
    )
    rows = np.array([[features.get(name, 0) for name in FEATURES] for features in evidence.values()])
    cases.append((rows, np.array([one.subject in labels[example.id] for one in evidence])))

hits = 0
for fold in range(FOLDS):
    weights = fit([case for row, case in enumerate(cases) if row % FOLDS != fold])
    hits += sum(right[(rows @ weights).argmax()] for rows, right in cases[fold::FOLDS])
topic = sum(right[rows[:, 0].argmax()] for rows, right in cases)
print(
    f"Of {len(cases)} pictures, cross-validated, the first subject is acceptable for {hits}; the topic for {topic}."
)
settings = json.loads((READY / "subject.json").read_bytes())
settings["weights"] = dict(zip(FEATURES, fit(cases).round(2).tolist(), strict=True))
(READY / "subject.json").write_text(json.dumps(settings, indent=2) + "\n")
