"""`ctrlcic download`: the models that some lessons load, fetched ahead of a room with no network."""

from typing import Any

from ctrlcic_lib.core.pretrained import config_of, load_pretrained, pick_device
from ctrlcic_lib.core.storage import cache_folder
from ctrlcic_lib.data.corpus import read_corpus
from ctrlcic_lib.data.features import ImageEncoder
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.highlights.relevance import RelevanceScorer
from ctrlcic_lib.models.loading import load_captioner
from ctrlcic_lib.models.names import BASELINES
from ctrlcic_lib.models.support import load_support_model
from ctrlcic_lib.models.vlm.network import VisionLanguageNetwork
from ctrlcic_lib.workspace.config import Params
from ctrlcic_lib.workspace.needs import Needed, for_system, loaded_by, needed_by
from ctrlcic_lib.workspace.paths import locate_model
from ctrlcic_lib.workspace.stages import all_notebooks, stage_notebooks
from ctrlcic_lib.workspace.weight_sizes import Size, size_of


def needs_by_lesson(params: Params) -> dict[str, set[Needed]]:
    """With no `stages`, a student may open any lesson."""
    notebooks = stage_notebooks(params.stages) if params.stages else all_notebooks()
    return {notebook.stem: needed_by(notebook.stem[3:], params) for notebook in notebooks}


def print_sizes(params: Params) -> None:
    lessons = {lesson: {model.name for model in models} for lesson, models in needs_by_lesson(params).items()}
    sizes = {name: size_of(name) for name in sorted(set().union(*lessons.values()))}
    print("Lessons, each by itself:")
    for lesson, names in lessons.items():
        print(f"{_total([sizes[name] for name in names]):>10}  {lesson}")
    print("Models:")
    for name, size in sizes.items():
        print(f"{_total([size]):>10}  {name}" + (" (here already)" if size.is_here else ""))
    absent = [size for size in sizes.values() if not size.is_here]
    print(f"In all: {_total(list(sizes.values()))}. To fetch: {_total(absent)}.", flush=True)


def _total(sizes: list[Size]) -> str:
    known = [size.bytes for size in sizes if size.bytes is not None]
    if sizes and not known:
        return "unknown"
    return f"{sum(known) / 1e9:.2f} GB" + ("" if len(known) == len(sizes) else " or more")


def fetch(model: Needed) -> Any:
    """Loading takes just the files that a lesson will ask for, of a repository's many formats, and tests them."""
    from transformers import AutoModelForSeq2SeqLM

    if model.role == "image encoder":
        return ImageEncoder(model.name, pick_device("cpu"))
    if model.role == "entailment model":
        return load_support_model("cpu", quantize=False)
    if model.role == "scorer":
        return RelevanceScorer(model.name)
    if config_of(model.name).is_encoder_decoder:
        return load_pretrained(AutoModelForSeq2SeqLM, model.name), Vocabulary.of(model.name)
    return VisionLanguageNetwork(model.name, None)


def download_models(params: Params) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    for model in sorted(set().union(*needs_by_lesson(params).values())):
        print(f"Loading {model.name} ({model.role})", flush=True)
        fetch(model)
    print(f"Each has loaded. Downloads are in {HF_HUB_CACHE}. With no network, set HF_HUB_OFFLINE=1.")


def convert_models(params: Params) -> None:
    """Make the 8-bit copies. A model converts each of its parts when it first uses it."""
    stages = [lesson[3:] for lesson in needs_by_lesson(params)]
    systems = [system for stage in stages for system in loaded_by(stage, params)]
    if "evaluation" in stages:
        systems += [
            f"{name}:{params.vlm_backbone}" if name in BASELINES else name for name in params.pretrained
        ]
    for system in filter(for_system, dict.fromkeys(systems)):
        print(f"Converting {system}", flush=True)
        _use_once(system)
    if any(model.role == "entailment model" for model in set().union(*needs_by_lesson(params).values())):
        load_support_model("cpu")
    print(f"The 8-bit copies are in {cache_folder() / 'runtime'}.")


def _use_once(system: str) -> None:
    scene = load_captioner(locate_model(system), device="cpu").prepare(read_corpus("sample")[0])
    scene.caption()
    scene.complete("A", k=1)
