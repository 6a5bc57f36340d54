"""The paper's table 4: size, and time for one highlighted caption."""

import time
import warnings
from collections.abc import Sequence
from statistics import median

from ctrlcic_lib.core.errors import UnusedImageWarning
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.evaluation.statistics import Score
from ctrlcic_lib.highlights.picker import highlight_sets
from ctrlcic_lib.models.base import Captioner

TIMED_EXAMPLES = 3
METHOD = (
    f"The median of {TIMED_EXAMPLES} examples, one at a time, from text and cached image features to a caption. "
    "Relative time is to the first row."
)


def measure_cost(captioner: Captioner, examples: Sequence[Example]) -> dict[str, Score]:
    seconds = []
    with warnings.catch_warnings(action="ignore", category=UnusedImageWarning):
        for example in examples[:TIMED_EXAMPLES]:
            captioner.prepare(example)  # Fills the cache of image features, as the paper's timings assume.
            highlights = next(iter(highlight_sets(example, 1)), [])
            start = time.perf_counter()
            captioner.prepare(example).caption(highlights)
            seconds.append(time.perf_counter() - start)
    millions = round((captioner.parameter_count() or 0) / 1e6, 1)
    return {"million_parameters": {"value": millions}, "seconds": {"value": median(seconds)}}
