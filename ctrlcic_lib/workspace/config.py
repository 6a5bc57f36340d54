"""Every parameter of a run, checked before any work starts. The defaults are the `quick` profile."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

import regex
import yaml
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ctrlcic_lib.core import registry
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.evaluation.metrics import DEFAULT_CLIP
from ctrlcic_lib.evaluation.systems import check_name
from ctrlcic_lib.training.settings import (
    Checked,
    CompleterSettings,
    ControllerSettings,
    Count,
    Name,
    VisionLanguageSettings,
    WriterSettings,
)
from ctrlcic_lib.workspace.paths import locate
from ctrlcic_lib.workspace.plugins import load_plugins

_LISTS_OF_NAMES = ("methods", "pretrained", "completers", "metrics")


class ReaderOptions(Checked):
    """The keyword arguments of `read_corpus`."""

    format: Name | None = None
    columns: dict[str, str | int] | None = None
    encoding: Name | None = None
    images: bool | Name | None = Field(default=None, union_mode="left_to_right")
    where: dict[str, Any] | None = None
    limit: Count | None = None
    strict: bool = False


class Params(ControllerSettings, VisionLanguageSettings, WriterSettings, CompleterSettings):
    """docs/parameters.md describes each field."""

    run_dir: Name = "runs/quick"
    stages: list[Name] = []
    plugins: list[Name] = []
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

    wikipedia_titles: list[Name] = []
    wikipedia_category: Name | None = None
    wikipedia_pages: Count = 100
    wikipedia_api: Name = "https://en.wikipedia.org/w/api.php"
    download_images: bool = False
    contact: Name | None = None

    methods: list[Name] = ["cic", "tune", "p_ctrl", "r_ctrl", "p_ctrl_phrase", "r_ctrl_boost"]

    pretrained: list[Name] = ["ready"]
    metrics: list[Name] = []
    sets_per_example: Count = 5
    pairs_per_example: Annotated[int, Field(ge=0)] = 2
    ablations: bool = False
    clip_model: Name | None = DEFAULT_CLIP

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
    completers: list[Name] = [
        "show_and_tell_word",
        "show_and_tell_char",
        "show_and_tell_backward_word",
        "abd_cap_word",
        "abd_cap_word_infill",
    ]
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
            parts = (
                value.split(",")
                if info.field_name in (*_LISTS_OF_NAMES, "stages", "plugins", "report_to")
                else [value]
            )
            return [part.strip() for part in parts if part.strip()]
        is_prose = info.field_name in ("text", "left")
        if value in ("None", "none", "null") and type(None) in get_args(field.annotation) and not is_prose:
            return None
        return value

    @field_validator(*_LISTS_OF_NAMES)
    @classmethod
    def _known_and_once_each(cls, names: list[str], info: ValidationInfo) -> list[str]:
        for name in names:
            if info.field_name != "pretrained":
                registry.resolve(name, str(info.field_name).removesuffix("s"))
            elif not locate(name).exists():
                check_name(name)
        return list(dict.fromkeys(names))

    @field_validator("api_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        return url and check_api_url(url)

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if both := set(self.methods) & set(self.pretrained):
            raise ValueError(
                f"{both.pop()} is in both methods and pretrained, and a run has one row of each name"
            )
        captions_remotely = any(name in ("remote", "remote_described") for name in self.pretrained)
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


def check_api_url(url: str) -> str:
    # Parameters are saved with the run, so an address may hold no password and no query.
    if not regex.fullmatch(r"https?://[^\s@?#/]+(?:/[^\s?#]*)?", url):
        raise InputError("api_url must be like http://localhost:11434/v1, with any key in OPENAI_API_KEY")
    return url


def check_params(values: Mapping[str, Any]) -> Params:
    """Plugins run first, since the other parameters may name what they register."""
    load_plugins(map(locate, Params.check({"plugins": values.get("plugins") or []}).plugins))
    return Params.check(values)
