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

FEATURES = ["topic", "section", "name", "noun", "kind", "description", "prior", "clip", "described"]
FOLDS, PENALTY = 6, 0.1
CASE_WEIGHTS = 1, 0.05, 0.05  # Of a picture under its own article, under another's, and under none.


def fit(pictures):
    def lost(rows, right, weights):
        return logsumexp(rows @ weights) - logsumexp(rows[right] @ weights) if right.any() else 0

    def loss(weights):
        losses = np.array([[lost(*one, weights) for one in cases] for cases in pictures])
        return (losses @ CASE_WEIGHTS).sum() + PENALTY * weights @ weights

    return minimize(loss, np.zeros(len(FEATURES)), method="L-BFGS-B").x


def case(example, is_right):
    scene = ready.prepare(example)
    evidence = ready.subject_model.evidence(example, scene.encoded.image, lambda: ready.describe(scene))
    rows = np.array([[features.get(name, 0) for name in FEATURES] for features in evidence.values()])
    return rows, np.array(list(map(is_right, evidence)))


def cases_of(example, other):
    acceptable = labels[example.id]

    def is_general_and_true(one):
        return one.source == "description" or (one.source in GENERAL and one.subject in acceptable)

    return (
        case(example, lambda one: one.subject in acceptable),
        case(replace(other, image=example.image), is_general_and_true),
        case(cc.Example(image=example.image), is_general_and_true),
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", help="leave it out to keep the prior")
parser.add_argument("--pictures", required=True)
options = parser.parse_args()
if options.text:
    Prior.fit(cc.read_corpus(options.text)).save(READY / "prior.json")

lines = Path(__file__).with_name("val_subjects.jsonl").read_bytes().splitlines()
labels, ready = {one["id"]: one["subjects"] for one in map(json.loads, lines)}, cc.load_captioner()
val = list(cc.read_corpus(options.pictures).split("val"))
pictures = [cases_of(example, val[row - 7]) for row, example in enumerate(val)]
hits = np.zeros(len(CASE_WEIGHTS), dtype=int)
for fold in range(FOLDS):
    weights = fit([cases for row, cases in enumerate(pictures) if row % FOLDS != fold])
    for cases in pictures[fold::FOLDS]:
        hits += [right[(rows @ weights).argmax()] for rows, right in cases]
topic = sum(right[rows[:, 0].argmax()] for (rows, right), *_ in pictures)
print(
    f"Of {len(val)} pictures, cross-validated, the first subject is acceptable for {hits[0]}; the topic for {topic}."
)
print(f"Under another picture's article, {hits[1]} get a true general subject, and under none, {hits[2]}.")
settings = json.loads((READY / "subject.json").read_bytes())
settings["weights"] = dict(zip(FEATURES, fit(pictures).round(2).tolist(), strict=True))
(READY / "subject.json").write_text(json.dumps(settings, indent=2) + "\n")
