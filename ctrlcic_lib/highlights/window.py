"""The part of a long section that a model reads."""

from collections.abc import Sequence

import numpy as np

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import Span


def window(tokens: Sequence[Span], highlights: Sequence[Span], room: int) -> list[int]:
    """Indices of at most `room` tokens: the opening if it holds every highlight, else those nearest to one."""
    if not any(token.overlaps(span) for token in tokens[room:] for span in highlights):
        return list(range(min(room, len(tokens))))
    marked = [index for index, token in enumerate(tokens) if any(map(token.overlaps, highlights))]
    if len(marked) > room:
        raise InputError(
            f"The highlights cover {len(marked)} tokens, but this model reads only {room} of the section. "
            "Highlight less text, or train with a larger context_tokens."
        )
    distance = np.abs(np.arange(len(tokens))[:, None] - np.array(marked)).min(axis=1)
    return sorted(np.argsort(distance, kind="stable")[:room].tolist())
