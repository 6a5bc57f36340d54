"""The parameters of training, in the groups that use them. docs/parameters.md describes each."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

import regex
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ctrlcic_lib.core.errors import InputError, did_you_mean

Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]
_NUMBER = r"\d*\.?\d+"
LESS_MEMORY = (
    "Raise gradient_accumulation, which splits each batch and keeps its size, or set gradient_checkpointing."
)
# These count in a cache key only once they are set, so that what was stored before they existed stays valid.
_ADDED = {
    *("metrics", "writer_backbone", "written_captions", "batch_by_length", "frozen_precision"),
    *("text_for_image", "text_noise", "whole_titles", "max_references"),
}


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = {problem["loc"][:1]: cls._explain(problem) for problem in reversed(error.errors())}
            raise InputError("\n".join(reversed(problems.values()))) from None

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def deciding(self, *names: str) -> dict[str, Any]:
        """These parameters as they enter a cache key."""
        values, fields = self.model_dump(mode="json"), type(self).model_fields
        return {
            name: values[name] for name in names if name not in _ADDED or values[name] != fields[name].default
        }

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"These parameters do not go together: {reason}."
        name, value = str(problem["loc"][0]), problem["input"]
        declared: Any = cls.model_fields[name].annotation if name in cls.model_fields else None
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            wrong = str(problem["loc"][-1])
            return f"There is no parameter {wrong!r}. {did_you_mean(wrong, (declared or cls).model_fields)}"
        shown = "that" if name == "api_url" else repr(value)  # It may hold a password.
        message = f"The parameter {name} cannot be {shown}: {reason}" + "." * (not reason.endswith("?"))
        if problem["type"] == "literal_error":
            message += " " + did_you_mean(str(value), get_args(declared))
        return message


class Common(Checked):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    report_to: list[Name] = ["tensorboard"]

    @field_validator("report_to", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        names = [names] if isinstance(names, str) else names or []
        return [name for name in names if name != "none"]


class Schedule(Common):
    """What the training loop needs."""

    precision: Literal["fp32", "bf16"] = "fp32"
    learning_rate: Annotated[float, Field(gt=0)] = 3e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    dropout: bool = False
    epochs: Count = 1
    max_steps: Count | None = None
    checkpoint_steps: Count = 50
    gradient_accumulation: Count = 1
    gradient_checkpointing: bool = False


class AdapterSettings(Schedule):
    start_from_shipped: bool = True
    context_tokens: Annotated[int, Field(ge=32)] = 128
    caption_tokens: Annotated[int, Field(ge=4)] = 48
    lora_rank: Annotated[int, Field(ge=0)] = 16
    batch_size: Count = 8
    batch_by_length: bool = True


class ImageSettings(Common):
    image_encoder: Annotated[str, Field(pattern=r"^(open_clip|timm|transformers):.+")] = (
        "transformers:facebook/dinov2-small"
    )
    frozen_precision: Literal["fp32", "bf16"] = "fp32"


class ControllerSettings(AdapterSettings, ImageSettings):
    backbone: Name = "google/flan-t5-small"
    scorer: Name = "google-t5/t5-small"
    theta: float | str = "q0.89"
    max_highlight_words: Count = 40
    alpha: float | str = "2sd"
    boost: Annotated[float, Field(gt=0)] = 1.5
    predictor_batch_size: Count = 8
    predictor_max_steps: Count | None = None
    text_for_image: bool = False
    text_noise: Annotated[float, Field(ge=0)] = 3.0
    whole_titles: bool = False

    @field_validator("theta")
    @classmethod
    def _cosine_or_quantile(cls, theta: float | str) -> float | str:
        if regex.fullmatch(r"q0?\.\d+", str(theta)):
            return theta
        if regex.fullmatch(rf"-?{_NUMBER}", str(theta)) and -1 < float(theta) < 1:
            return float(theta)
        raise ValueError("give a cosine between -1 and 1, such as 0.3, or a quantile, such as q0.89")

    @field_validator("alpha")
    @classmethod
    def _weight_or_deviations(cls, alpha: float | str) -> float | str:
        if regex.fullmatch(rf"{_NUMBER}sd", str(alpha)):
            return alpha
        if regex.fullmatch(_NUMBER, str(alpha)) and math.isfinite(float(alpha)):
            return float(alpha)
        raise ValueError("give a weight, such as 0.1, or standard deviations, such as 2sd")


class VisionLanguageSettings(AdapterSettings):
    vlm_backbone: Name = "HuggingFaceTB/SmolVLM-256M-Instruct"


class WriterSettings(AdapterSettings):
    writer_backbone: Name = "google/flan-t5-base"
    written_captions: Name | None = None


class CompleterSettings(ImageSettings):
    precomputed_features: Name | None = None
    completer_width: Count = 96
    completer_epochs: Count = 90
    completer_batch_size: Count = 16
    completer_learning_rate: Annotated[float, Field(gt=0)] = 0.01
    completer_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    min_word_count: Count = 1
    attention_only: bool = False
