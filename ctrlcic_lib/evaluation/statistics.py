"""Scores with the number of examples behind them, bootstrap intervals, and the paired test."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

RESAMPLES, PERMUTATIONS = 1000, 9999
# SciPy would hold every resample at once. It draws the same ones whatever the batch.
ENTRIES_AT_ONCE = 100_000
Score = dict[str, Any]  # {"value", "low", "high", "n"}, or {"value": None, "reason"}.
Statistic = Callable[[np.ndarray], float]


def not_computed(reason: str) -> Score:
    return {"value": None, "reason": reason}


def estimate(values: Sequence[Any] | np.ndarray, statistic: Statistic = np.mean) -> Score:
    """`statistic` of one entry for each example, with a 95% percentile interval from resampling the entries."""
    from scipy.stats import bootstrap

    if not len(values):
        return not_computed("no example qualifies")
    array = np.asarray(values, dtype=float)
    low = high = value = float(statistic(array))
    if len(array) > 1:
        options = {"n_resamples": RESAMPLES, "method": "percentile", "vectorized": False, "rng": 0}
        options["batch"] = _batch(len(array))
        with warnings.catch_warnings(
            action="ignore", category=RuntimeWarning
        ):  # Of entries that are all alike.
            low, high = bootstrap(
                [np.arange(len(array))], lambda rows: statistic(array[rows.astype(int)]), **options
            ).confidence_interval
    return {"value": value, "low": float(low), "high": float(high), "n": len(array)}


def paired(first: np.ndarray, second: np.ndarray, statistic: Statistic) -> dict[str, float]:
    """The difference between two systems on the same entries. p is two-sided, from swapping them within entries."""
    from scipy.stats import permutation_test

    found = estimate(
        np.stack([first, second], axis=1), lambda both: statistic(both[:, 0]) - statistic(both[:, 1])
    )
    pool, count, p = np.concatenate([first, second]), len(first), 1.0
    if count > 1:
        p = permutation_test(
            (np.arange(count), np.arange(count, 2 * count)),
            lambda ours, theirs: statistic(pool[ours.astype(int)]) - statistic(pool[theirs.astype(int)]),
            permutation_type="samples",
            n_resamples=PERMUTATIONS,
            batch=_batch(count),
            vectorized=False,
            rng=0,
        ).pvalue
    return {"difference": found["value"], "low": found["low"], "high": found["high"], "p": float(p)}


def _batch(entries: int) -> int:
    return max(ENTRIES_AT_ONCE // entries, 1)
