"""A completer with no model: it offers the training captions that begin as the text does."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.suggestions import gap_in
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.models.base import Captioner, Request


class PrefixLookup(Captioner):
    name = "lookup"
    note = "It sees no picture, and offers the commonest training captions that fit the text."

    def __init__(self, captions: Iterable[str]) -> None:
        super().__init__()
        self._counts = Counter(map(one_line, captions))
        self._sorted = sorted(self._counts)
        self._cached = lru_cache(maxsize=4096)(self._commonest)  # Short prefixes match most of a corpus.

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        return [self.fill(request, "", "") for request in requests]

    def fill(self, request: Request, left: str, right: str) -> list[str]:
        if request.spans:
            raise InputError("lookup cannot follow highlights. Leave them out.")
        return list(self._cached(left, right, request.k))

    def _commonest(self, left: str, right: str, k: int) -> list[str]:
        first = bisect_left(self._sorted, left)
        stop = bisect_left(self._sorted, True, first, key=lambda caption: not caption.startswith(left))
        fitting = (caption for caption in self._sorted[first:stop] if gap_in(caption, left, right))
        return heapq.nlargest(k, fitting, key=self._counts.__getitem__)
