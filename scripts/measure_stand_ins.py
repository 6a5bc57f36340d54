"""Trains one controller on a corpus's pictures, on its captions in their place, and on neither, and scores all three.

python scripts/measure_stand_ins.py OPENSTAX --precision bf16
"""

import argparse
from dataclasses import replace
from pathlib import Path

import yaml

import ctrlcic_lib as cc
from ctrlcic_lib.training.settings import ControllerSettings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus")
parser.add_argument("--precision", default="fp32")
parser.add_argument("--out", type=Path, default=Path("runs/stand-ins"))
options = parser.parse_args()
laptop = yaml.safe_load((Path(__file__).parents[1] / "params/laptop.yaml").read_bytes())
settings = {name: value for name, value in laptop.items() if name in ControllerSettings.model_fields}
settings |= {"precision": options.precision, "frozen_precision": options.precision}

corpus = cc.read_corpus(options.corpus)
texts = [replace(example, image=None) for example in corpus]
taught = {"pictures": (corpus, True), "stand-ins": (texts, True), "neither": (texts, False)}
systems = {
    name: cc.train(
        "p_ctrl_phrase", examples, out=options.out / name, **settings | {"text_for_image": stands_in}
    )
    for name, (examples, stands_in) in taught.items()
}

test = list(corpus.split("test"))
# Half the split away, since neighbours may be of one chapter.
swapped = [replace(one, image=test[row - len(test) // 2].image) for row, one in enumerate(test)]
own, other = (
    cc.evaluate(systems, examples, ["cider", "clip_score"], highlights=0) for examples in (test, swapped)
)
print("With their own pictures", own.intervals.round(1), "With others'", other.table.cider.round(1), sep="\n")
for first, second in (("pictures", "stand-ins"), ("stand-ins", "neither"), ("pictures", "neither")):
    print(f"{first} against {second}", own.compare(first, second).round(3), sep="\n")
