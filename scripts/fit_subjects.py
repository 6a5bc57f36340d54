"""Fits the ready model's subject step: python scripts/fit_subjects.py --text WIKIPEDIA_TEXT --pictures WIKIPEDIA_IMAGES

The prior learns from every caption of the text corpus. The weights that join it to CLIP and the vision-language model
are fitted on the validation pictures, whose true subjects in val_subjects.jsonl are model-labelled.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize

import ctrlcic_lib as cc
from ctrlcic_lib.data.image_titles import words_of_file_name
from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.models.loading import READY
from ctrlcic_lib.models.ready.prior import Prior
from ctrlcic_lib.models.ready.subject import SubjectModel, guesses_from

FOLDS, PENALTY = 6, 0.2
# A picture counts under its own article, with and without its name on Wikimedia Commons, and a little under another.
CASE_WEIGHTS = {"kinds": 1.0, "names": 0.5, "with its file name": 0.5, "under another article": 0.1}


def cases_of(example, other):
    """For each case, the evidence for each candidate, and the candidates that are true."""
    picture, true = model.embed_picture(load_image(example.image)), labels[example.id]
    description = describer.look(describer.prepare(cc.Example(image=example.image))).description
    named = replace(example, extra={"alt": words_of_file_name(example.extra["image_url"])})
    names = model.names(example, picture)
    # Only the article's names have labels, so the file name is evidence here and no candidate.
    hinted = {
        subject: features for subject, features in model.names(named, picture).items() if subject in names
    }
    return {
        "kinds": (model.kinds(picture, description), true),
        "names": (names, true),
        "with its file name": (hinted, true),
        "under another article": (model.names(other, picture), []),
    }


def fit(pictures):
    rows = [
        (features, subject in true, CASE_WEIGHTS[case])
        for cases in pictures
        for case, (evidence, true) in cases.items()
        for subject, features in evidence.items()
    ]
    names = list(dict.fromkeys(name for features, _, _ in rows for name in features))
    matrix = np.array([[features.get(name, 0.0) for name in names] for features, _, _ in rows])
    is_true, importance = (np.array([row[column] for row in rows]) for column in (1, 2))

    def loss(weights):
        logits = matrix @ weights
        return importance @ (np.logaddexp(0, logits) - is_true * logits) + PENALTY * weights @ weights

    weights = minimize(loss, np.zeros(len(names)), method="L-BFGS-B").x
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def outcome(cases, case, weights):
    for label, (evidence, true) in (("name", cases[case]), ("kind", cases["kinds"])):
        best = min(guesses_from(evidence, weights), key=lambda guess: guess.expected_cost)
        if best.is_worth_saying:
            return f"{'true' if best.subject in true else 'false'} {label}"
    return "no subject"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", help="leave it out to keep the prior")
parser.add_argument("--pictures", required=True)
options = parser.parse_args()
if options.text:
    Prior.fit(cc.read_corpus(options.text)).save(READY / "prior.json")

lines = (Path(__file__).parent / "data/val_subjects.jsonl").read_bytes().splitlines()
labels = {row["id"]: row["subjects"] for row in map(json.loads, lines)}
model, describer = SubjectModel(READY, torch.device("cpu")), cc.load_captioner("p_ctrl_vlm")
val = list(cc.read_corpus(options.pictures).split("val"))
pictures = [cases_of(example, val[row - 7]) for row, example in enumerate(val)]

outcomes, predicted = {case: Counter() for case in list(CASE_WEIGHTS)[1:]}, []
for fold in range(FOLDS):
    weights = fit([cases for row, cases in enumerate(pictures) if row % FOLDS != fold])
    for cases in pictures[fold::FOLDS]:
        for case, counts in outcomes.items():
            counts[outcome(cases, case, weights)] += 1
        for evidence, true in (cases["names"], cases["kinds"]):
            predicted += [
                (guess.probability, guess.subject in true) for guess in guesses_from(evidence, weights)
            ]
for case, counts in outcomes.items():
    print(f"{case}, cross-validated:", dict(sorted(counts.items())))
for low, high in ((0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1)):
    inside = np.array([pair for pair in predicted if low < pair[0] <= high])
    print(
        f"{len(inside)} guesses with a mean probability of {inside[:, 0].mean():.2f}: {inside[:, 1].mean():.2f} true"
    )

settings = json.loads((READY / "subject.json").read_bytes())
settings["weights"] = fit(pictures)
(READY / "subject.json").write_text(json.dumps(settings, indent=2) + "\n")
