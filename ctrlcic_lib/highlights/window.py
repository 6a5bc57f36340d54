"""The part of a long section that a model reads."""

from collections.abc import Sequence

import numpy as np

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import Span


def window(tokens: Sequence[Span], highlights: Sequence[Span], room: int) -> list[int]:
    """Indices of at most `room` tokens: the opening if it holds every highlight, else those nearest to one."""
    marked = sorted(
        {index for span in highlights for index, token in enumerate(tokens) if token.overlaps(span)}
    )
    if not marked or marked[-1] < room:
        return list(range(min(room, len(tokens))))
    if len(marked) > room:
        raise InputError(
            f"The highlights cover {len(marked)} tokens, but this model reads only {room} of the section. "
            "Highlight less text, or train with a larger context_tokens."
        )
    distance = np.abs(np.arange(len(tokens))[:, None] - np.array(marked)).min(axis=1)
    return sorted(np.argsort(distance, kind="stable")[:room].tolist())
