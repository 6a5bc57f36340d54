"""Fits the ready model's subject step: python scripts/fit_subjects.py --text WIKIPEDIA_TEXT --pictures WIKIPEDIA_IMAGES

The prior learns from every caption of the text corpus. The weights that join it to CLIP and the vision-language model
are fitted on the validation pictures, whose acceptable subjects in val_subjects.jsonl are model-labelled.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import ctrlcic_lib as cc
from ctrlcic_lib.models.loading import READY
from ctrlcic_lib.models.ready.prior import Prior
from ctrlcic_lib.models.ready.subject import GENERAL

FEATURES = [
    "topic",
    "section",
    "name",
    "noun",
    "kind",
    "description",
    "prior",
    "clip",
    "further",
    "described",
]
FOLDS, PENALTY = 6, 0.1
SWAPPED_WEIGHT = 0.25  # Of a picture under another's article, where only a general subject is true.


def fit(pairs):
    def lost(rows, right, weights):
        return logsumexp(rows @ weights) - logsumexp(rows[right] @ weights) if right.any() else 0

    def loss(weights):
        total = sum(lost(*own, weights) + SWAPPED_WEIGHT * lost(*swapped, weights) for own, swapped in pairs)
        return total + PENALTY * weights @ weights

    return minimize(loss, np.zeros(len(FEATURES)), method="L-BFGS-B").x


def case(example, is_right):
    scene = ready.prepare(example)
    evidence = ready.subject_model.evidence(example, scene.encoded.image, lambda: ready.describe(scene))
    rows = np.array([[features.get(name, 0) for name in FEATURES] for features in evidence.values()])
    return rows, np.array(list(map(is_right, evidence)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", help="leave it out to keep the prior")
parser.add_argument("--pictures", required=True)
options = parser.parse_args()
if options.text:
    Prior.fit(cc.read_corpus(options.text)).save(READY / "prior.json")

lines = Path(__file__).with_name("val_subjects.jsonl").read_bytes().splitlines()
labels, ready = {one["id"]: one["subjects"] for one in map(json.loads, lines)}, cc.load_captioner()
val = list(cc.read_corpus(options.pictures).split("val"))
pairs = [
    (
        case(example, lambda one, example=example: one.subject in labels[example.id]),
        case(replace(val[row - 7], image=example.image), lambda one: one.source in GENERAL),
    )
    for row, example in enumerate(val)
]
hits = np.zeros(2, dtype=int)
for fold in range(FOLDS):
    weights = fit([pair for row, pair in enumerate(pairs) if row % FOLDS != fold])
    hits += np.sum(
        [[right[(rows @ weights).argmax()] for rows, right in pair] for pair in pairs[fold::FOLDS]], axis=0
    )
topic = sum(right[rows[:, 0].argmax()] for (rows, right), _ in pairs)
print(
    f"Of {len(val)} pictures, cross-validated, the first subject is acceptable for {hits[0]}; the topic for {topic}."
)
print(f"Under another picture's article, {hits[1]} get a general subject.")
settings = json.loads((READY / "subject.json").read_bytes())
settings["weights"] = dict(zip(FEATURES, fit(pairs).round(2).tolist(), strict=True))
(READY / "subject.json").write_text(json.dumps(settings, indent=2) + "\n")
