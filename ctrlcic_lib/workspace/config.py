"""Every parameter of a run, checked before any work starts. The defaults are the `quick` profile."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

import regex
import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ctrlcic_lib.core.errors import InputError, did_you_mean

Method = Literal["cic", "tune", "p_ctrl", "r_ctrl", "p_ctrl_phrase", "r_ctrl_boost", "p_ctrl_vlm"]
Pretrained = Literal["ready", "zero_shot", "text_only", "remote", "remote_described"]
Completer = Literal[
    "show_and_tell_word",
    "show_and_tell_char",
    "show_and_tell_backward_word",
    "show_and_tell_backward_char",
    "abd_cap_word",
    "abd_cap_char",
    "abd_cap_word_infill",
    "abd_cap_char_infill",
]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]

_CHOICES = {
    "methods": get_args(Method),
    "pretrained": get_args(Pretrained),
    "completers": get_args(Completer),
}
_NUMBER = r"\d*\.?\d+"


class ReaderOptions(BaseModel):
    """The keyword arguments of `read_corpus`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Name | None = None
    columns: dict[str, str | int] | None = None
    encoding: Name | None = None
    images: bool | Name | None = Field(default=None, union_mode="left_to_right")
    where: dict[str, Any] | None = None
    limit: Count | None = None
    strict: bool = False


class Params(BaseModel):
    """docs/parameters.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    run_dir: Name = "runs/quick"
    stages: list[Name] = []
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["fp32", "bf16"] = "fp32"
    processes: Count = 1
    machines: Count = 1

    corpus: Name = "sample"
    second_corpus: Name | None = None
    test_corpus: Name | None = None
    reader_options: ReaderOptions = ReaderOptions()
    train_examples: Count | None = None
    second_examples: Count | None = None
    test_examples: Count | None = None
    test_split: Literal["val", "test"] = "test"
    image_encoder: Annotated[str, Field(pattern=r"^(open_clip|timm|transformers):.+")] = (
        "transformers:facebook/dinov2-small"
    )

    wikipedia_titles: list[Name] = []
    wikipedia_category: Name | None = None
    wikipedia_pages: Count = 100
    wikipedia_api: Name = "https://en.wikipedia.org/w/api.php"
    download_images: bool = False
    contact: Name | None = None

    scorer: Name = "google-t5/t5-small"
    theta: float | str = "q0.89"
    max_highlight_words: Count = 40
    alpha: float | str = "2sd"
    boost: Annotated[float, Field(gt=0)] = 1.5

    methods: list[Method] = ["cic", "tune", "p_ctrl", "r_ctrl", "p_ctrl_phrase", "r_ctrl_boost"]
    backbone: Name = "google/flan-t5-small"
    vlm_backbone: Name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    start_from_shipped: bool = True
    context_tokens: Annotated[int, Field(ge=32)] = 128
    caption_tokens: Annotated[int, Field(ge=4)] = 48
    lora_rank: Annotated[int, Field(ge=0)] = 16
    learning_rate: Annotated[float, Field(gt=0)] = 3e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    dropout: bool = False
    batch_size: Count = 8
    epochs: Count = 1
    max_steps: Count | None = None
    predictor_batch_size: Count = 8
    predictor_max_steps: Count | None = None
    checkpoint_steps: Count = 50

    pretrained: list[Pretrained] = ["ready"]
    sets_per_example: Count = 5
    pairs_per_example: Annotated[int, Field(ge=0)] = 2
    ablations: bool = False
    clip_model: Name | None = "ViT-B-32-quickgelu/openai"

    judge: Name | None = None
    judge_examples: Count = 50
    judge_both_orders: bool = True
    highlight_model: Name | None = None
    remote_model: Name | None = None
    api_url: Name | None = None
    api_concurrency: Count = 4
    api_retries: Annotated[int, Field(ge=0)] = 4
    api_max_requests: Annotated[int, Field(ge=0)] = 2000
    api_max_tokens: Count | None = 2048
    api_temperature: Annotated[float, Field(ge=0, le=2)] | None = 0.0

    completer_corpus: Name | None = None
    precomputed_features: Name | None = None
    completers: list[Completer] = [
        "show_and_tell_word",
        "show_and_tell_char",
        "show_and_tell_backward_word",
        "abd_cap_word",
        "abd_cap_word_infill",
    ]
    completer_width: Count = 96
    completer_epochs: Count = 90
    completer_batch_size: Count = 16
    completer_learning_rate: Annotated[float, Field(gt=0)] = 0.01
    completer_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    min_word_count: Count = 1
    attention_only: bool = False
    validation_examples: Count | None = None

    annotations: Name | None = None
    annotation_corpus: Name | None = None
    annotator: Name = "anonymous"

    benchmark_repeats: Count = 5
    benchmark_examples: Count = 50

    model: Name = "ready"
    image: Name | None = None
    text: str | None = None
    title: str = ""
    example_id: Name | None = None
    highlights: list[Name | tuple[int, int]] = []
    left: str | None = None
    right: str = ""

    @field_validator("*", mode="before")
    @classmethod
    def _undo_guessed_types(cls, value: Any, info: ValidationInfo) -> Any:
        """Command lines give lists and None as text, and YAML reads `no` as False."""
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation is not bool:
            raise ValueError("it is not a yes-or-no setting; put quotes around it if it is text")
        if not isinstance(value, str):
            return value
        if isinstance(field.default, list | ReaderOptions):
            if value.lstrip().startswith(("[", "{")):
                try:
                    return yaml.safe_load(value)
                except yaml.YAMLError as error:
                    raise ValueError("its brackets or quotes do not match") from error
            # Titles and phrases hold commas of their own; the names of models do not.
            parts = value.split(",") if info.field_name in (*_CHOICES, "stages") else [value]
            return [part.strip() for part in parts if part.strip()]
        is_prose = info.field_name in ("text", "left")
        if value in ("None", "none", "null") and type(None) in get_args(field.annotation) and not is_prose:
            return None
        return value

    @field_validator(*_CHOICES)
    @classmethod
    def _once_each(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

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

    @field_validator("api_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        return url and check_api_url(url)

    @model_validator(mode="after")
    def _servers_are_named(self) -> Self:
        captions_remotely = any(name.startswith("remote") for name in self.pretrained)
        if captions_remotely and not self.remote_model:
            raise ValueError("pretrained names a remote captioner, so set remote_model to its model's name")
        if not self.api_url and (captions_remotely or self.highlight_model or self.judges_remotely):
            raise ValueError(
                "a remote judge, captioner or highlight_model needs api_url, such as http://localhost:11434/v1. "
                "For a judge on this machine, set judge to local"
            )
        return self

    @property
    def judges_remotely(self) -> bool:
        return self.judge is not None and self.judge.partition(":")[0] != "local"

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def check_api_url(url: str) -> str:
    # Parameters are saved with the run, so an address may hold no password and no query.
    if not regex.fullmatch(r"https?://[^\s@?#/]+(?:/[^\s?#]*)?", url):
        raise InputError("api_url must be like http://localhost:11434/v1, with any key in OPENAI_API_KEY")
    return url


def check_params(values: Mapping[str, Any]) -> Params:
    try:
        return Params.model_validate(dict(values))
    except ValidationError as error:
        problems = {problem["loc"][:1]: _explain(problem) for problem in reversed(error.errors())}
        raise InputError("\n".join(reversed(problems.values()))) from None


def _explain(problem: Mapping[str, Any]) -> str:
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"These parameters do not go together: {reason}."
    name, value = str(problem["loc"][0]), problem["input"]
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        name, fields = (
            str(problem["loc"][-1]),
            (ReaderOptions if len(problem["loc"]) > 1 else Params).model_fields,
        )
        return f"There is no parameter {name!r}. {did_you_mean(name, fields)}"
    shown = "that" if name == "api_url" else repr(value)  # It may hold a password.
    message = f"The parameter {name} cannot be {shown}: {reason}."
    if problem["type"] == "literal_error":
        choices = _CHOICES.get(name) or get_args(Params.model_fields[name].annotation)
        message += " " + did_you_mean(str(value), choices)
    return message
