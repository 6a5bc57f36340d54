"""The ready model's captions for a blind reading: python scripts/measure_ready.py WIKIPEDIA_IMAGES --out captions.jsonl

Each test picture is captioned for one seeded highlight, with its subject guessed and with it given, and 50 of them for
two. The subjects in test_subjects.jsonl are model-labelled from the real captions.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path

import pandas as pd

import ctrlcic_lib as cc
from ctrlcic_lib.core.text import content_words, mentions, one_line, sentences_with
from ctrlcic_lib.models.vlm.prompts import topic_of

WITH_TWO = 50


def row_of(system, scene, spans, **options):
    example, caption = scene.example, scene.caption(spans, **options)
    text, topic = example.section_text, content_words(topic_of(example))
    safe = [guess.subject for guess in ready.guesses(scene) if guess.is_worth_saying and not guess.is_vague]
    return {
        "system": system,
        "id": example.id,
        "highlights": spans,
        "caption": caption,
        "recall": all(mentions(caption, phrase) for phrase in example.phrases(spans)),
        "words": len(caption.split()),
        "names_it": topic <= content_words(caption) or any(mentions(caption, name) for name in safe),
        "quotes": any(one_line(sentence.of(text)) in caption for sentence in sentences_with(text, spans)),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus")
parser.add_argument("--out", type=Path, required=True)
options = parser.parse_args()
if options.out.exists():
    parser.error(f"{options.out} exists already. Give a new file.")

lines = (Path(__file__).parent / "data/test_subjects.jsonl").read_bytes().splitlines()
subjects = {row["id"]: row["subject"] for row in map(json.loads, lines)}
examples, ready, rows = list(cc.read_corpus(options.corpus).split("test")), cc.load_captioner(), []
paired = {example.id for example in random.Random(0).sample(examples, WITH_TWO)}
for example in examples:
    scene, sets = ready.prepare(replace(example, captions=[])), example.highlight_sets
    spans = sets[random.Random(example.id).randrange(len(sets))]
    rows += [
        row_of("ready", scene, spans),
        row_of("subject given", scene, spans, subject=subjects[example.id]),
    ]
    if example.id in paired:
        first, second = random.Random(example.id).sample(sets, 2)
        rows.append(row_of("two highlights", scene, sorted(first + second)))

table = pd.DataFrame(rows)
table.to_json(options.out, orient="records", lines=True, force_ascii=False)
print(
    table.groupby("system").agg({"recall": "mean", "words": "median", "names_it": "mean", "quotes": "mean"})
)

ready_rows = table[table["system"] == "ready"].set_index("id")
cases = [replace(example, highlight_sets=[ready_rows["highlights"][example.id]]) for example in examples]
systems = {"ready": lambda example, _: ready_rows["caption"][example.id], "clause": "page_title_clause"}
metrics = ["recall", "supported", "cider", "words", "longest_copy"]
print(cc.evaluate(systems, cases, metrics).intervals.round(1).to_string())
