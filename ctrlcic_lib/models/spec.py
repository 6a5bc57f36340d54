"""A model folder: model.json, and the trained weights that go on top of a public backbone."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import digest, read_versioned, write_versioned

SHIPPED = Path(__file__).parent / "shipped"
WEIGHTS, PREDICTOR_WEIGHTS = "weights.safetensors", "predictor.safetensors"


def weights_digest(folder: Path) -> str:
    return digest(file.read_bytes() for file in sorted(folder.glob("*.safetensors")))


@dataclass(frozen=True)
class Stored:
    """The fields of a subclass are the content of a model.json."""

    def save(self, folder: Path) -> None:
        write_versioned(folder / "model.json", asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**read_versioned(folder / "model.json"))
        except TypeError as error:
            raise InputError(
                f"{folder / 'model.json'} is damaged: {error}. Restore it or train again."
            ) from error


@dataclass(frozen=True)
class ModelSpec(Stored):
    method: str
    backbone: str
    context_tokens: int
    caption_tokens: int
    lora_rank: int  # 0 for full fine-tuning.
    image_encoder: str | None = None  # None where no picture was seen in training.
    image_width: int | None = None
    strength: float | None = None  # What R-Ctrl adds to the weight of a highlighted token.
    training: dict[str, Any] = field(default_factory=dict)  # Revision, settings and losses, for the record.
