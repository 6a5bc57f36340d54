"""How likely a candidate is to be pictured before any look at the picture, as real captions teach it."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import subject_of
from ctrlcic_lib.core.text import content_words, one_line
from ctrlcic_lib.models.ready.candidates import Candidate, candidates

LEAST_COUNT = 25  # Of a feature, for it to get a weight.
PENALTY = 2.0
# The classes that CLIP chooses among, for a picture that the article does not name.
KINDS = """
A map, A chart, A diagram, A portrait, A logo, A stamp, A building, A flag, A coat of arms, A poster, A painting, A
drawing, An engraving, A statue, A monument, A sign, A plaque, A manuscript, A newspaper page, A book cover, A
coin, A banknote, A screenshot, A satellite image, An aerial view, A micrograph, A group photo, A crowd, A concert,
A ceremony, A match, A street, A house, A church, A temple, A castle, A tower, A ruin, A bridge, A road, A station,
A stadium, A factory, A harbour, A skyline, A village, A landscape, A mountain, A lake, A river, A beach, A park,
An interior, A ship, A submarine, An aircraft, A train, A bus, A car, A machine, A dish, A bird, A plant, A fossil,
A soldier, A dress, A vase, A relief, A grave
"""


@dataclass
class Prior:
    weights: dict[str, float]  # Of a logistic regression.
    kinds: dict[str, float]  # What pictures commonly are, such as "A map", with the log of each one's share.

    def logit(self, candidate: Candidate) -> float:
        return sum(self.weights.get(feature, 0.0) for feature in candidate.features)

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=0, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_bytes()))

    @classmethod
    def fit(cls, examples: Iterable[Example]) -> Self:
        rows, labels, said = list[tuple[str, ...]](), list[bool](), Counter[str]()
        for example in filter(lambda example: example.captions, examples):
            subject = subject_of(example.captions[0])
            said.update(content_words(subject))
            for candidate in candidates(example):
                rows.append(tuple(map(sys.intern, candidate.features)))
                labels.append(names(subject, candidate))
        counts = {kind: 1 + said[kind.split()[-1]] for kind in one_line(KINDS).split(", ")}
        shares = {kind: round(math.log(count / sum(counts.values())), 2) for kind, count in counts.items()}
        return cls(_logistic_regression(rows, np.array(labels)), shares)


def names(subject: str, candidate: Candidate) -> bool:
    """Whether a real caption's subject is this candidate. "Douglas" names "Michael Douglas"."""
    ours, theirs = (
        {word.removesuffix("s") for word in content_words(text)} for text in (candidate.subject, subject)
    )
    return bool(ours & theirs) and (
        theirs <= ours or len(ours & theirs) >= max(0.75 * len(ours), 0.5 * len(theirs))
    )


def _logistic_regression(rows: list[tuple[str, ...]], labels: np.ndarray) -> dict[str, float]:
    from scipy import optimize, sparse, special

    counts = Counter(feature for row in rows for feature in row)
    columns = {
        name: index
        for index, name in enumerate(sorted(name for name in counts if counts[name] >= LEAST_COUNT))
    }
    cells = [
        (row, columns[name]) for row, features in enumerate(rows) for name in features if name in columns
    ]
    matrix = sparse.csr_array(
        (np.ones(len(cells)), np.array(cells).reshape(-1, 2).T), shape=(len(rows), len(columns))
    )

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = matrix @ weights
        value = np.logaddexp(0, logits).sum() - logits[labels].sum() + PENALTY * weights @ weights
        return value, matrix.T @ (special.expit(logits) - labels) + 2 * PENALTY * weights

    found = optimize.minimize(
        loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 200}
    ).x
    return {
        name: round(float(weight), 2)
        for name, weight in zip(columns, found, strict=True)
        if abs(weight) >= 0.05
    }
