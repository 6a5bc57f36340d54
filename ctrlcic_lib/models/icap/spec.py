"""What a completer's model.json holds."""

from dataclasses import dataclass, field
from typing import Any

from ctrlcic_lib.models.methods import COMPLETERS, CompleterMethod
from ctrlcic_lib.models.spec import Stored

PRECOMPUTED = "bigfile:"  # Opens an `image_encoder` that is a folder of vectors, found by example id.


@dataclass(frozen=True)
class LstmSpec(Stored):
    method: str
    width: int
    image_encoder: str | None  # None where no picture was seen in training.
    image_width: int
    max_tokens: int  # The paper's N.
    tokens_per_word: float
    attention_only: bool = False  # Equation 4 as printed: words reach ABD-Cap's LSTM only through attention.
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def recipe(self) -> CompleterMethod:
        return COMPLETERS[self.method]
