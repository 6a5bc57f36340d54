"""The ready model's figures that a run's report lacks: python scripts/measure_ready.py RUN WIKIPEDIA_IMAGES

The shape of the run's captions comes first. Then each picture of test_subjects.jsonl, a seeded sample of the test split
whose subjects are model-labelled from the real captions, is captioned for one highlight in three ways.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctrlcic_lib as cc
from ctrlcic_lib.core.text import is_balanced
from ctrlcic_lib.data.export import write_csv
from ctrlcic_lib.evaluation.control import longest_copy
from ctrlcic_lib.evaluation.predictions import read_predictions

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("corpus")
options = parser.parse_args()
examples = {example.id: example for example in cc.read_corpus(options.corpus).split("test")}

made = read_predictions(options.run / "predictions/ready/captions.jsonl")
made = [one for one in made if (one.setting, one.variant) == ("one", "free")]
copies = np.array([longest_copy(one.caption, examples[one.id].section_text) for one in made])
print(
    "Words, median and 95th percentile:", np.percentile([len(one.caption.split()) for one in made], [50, 95])
)
print(f"Copy no run of more than 8 words: {(copies <= 8).mean():.1%} of {len(made)}")
print("Leave a bracket or quotation mark open:", sum(not is_balanced(one.caption) for one in made))

lines = Path(__file__).with_name("test_subjects.jsonl").read_bytes().splitlines()
subjects = {one["id"]: one["subject"] for one in map(json.loads, lines)}
sample = [
    replace(examples[id], highlight_sets=[examples[id].highlight_sets[row % 5]])
    for row, id in enumerate(subjects)
]
ready, written = cc.load_captioner(), {}
for example in sample:
    scene, [spans] = ready.prepare(example), example.highlight_sets
    written["ready", example.id] = scene.caption(spans)
    written["subject given", example.id] = scene.caption(spans, subject=subjects[example.id])
    ready.writer.reranks = False
    written["not reranked", example.id] = scene.caption(spans)
    ready.writer.reranks = True
results = cc.evaluate({name: lambda one, _, name=name: written[name, one.id] for name, _ in written}, sample)
print(results.intervals.round(1).to_string())
print(
    "Open with the given subject:",
    sum(written["subject given", id].startswith(subjects[id]) for id in subjects),
)
write_csv(options.run / "sample.csv", results.rows.to_dict("records"))
