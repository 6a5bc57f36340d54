"""How likely a candidate is to be pictured before any look at the picture, as real captions teach it."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import regex

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import subject_of
from ctrlcic_lib.core.text import content_words
from ctrlcic_lib.models.ready.candidates import Candidate, candidates

LEAST_COUNT = 25  # Of a feature, for it to get a weight.
PENALTY = 2.0
KINDS = 120
_KIND = regex.compile(r"An? (?:\S+ ){0,3}?(\p{Ll}{3,})(?: of .*)?")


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
        rows, labels, kinds = list[tuple[str, ...]](), list[bool](), Counter[str]()
        for example in filter(lambda example: example.captions, examples):
            subject = subject_of(example.captions[0])
            kinds.update([match[1]] if (match := _KIND.fullmatch(subject)) else [])
            for candidate in candidates(example):
                rows.append(candidate.features)
                labels.append(names(subject, candidate))
        shares = {
            f"{'An' if noun[0] in 'aeiou' else 'A'} {noun}": round(math.log(count / kinds.total()), 2)
            for noun, count in kinds.most_common(KINDS)
        }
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
