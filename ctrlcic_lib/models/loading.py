"""Any captioner, by name or folder."""

from pathlib import Path

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.storage import read_versioned
from ctrlcic_lib.models.base import Captioner
from ctrlcic_lib.models.methods import COMPLETERS, T5_METHODS, VLM
from ctrlcic_lib.models.spec import SHIPPED, ModelSpec
from ctrlcic_lib.models.trivial import CopyHighlight, TitleTemplate

DEFAULT_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_TRIVIAL = {"copy": CopyHighlight, "template": TitleTemplate}
_BASELINES = ("zero_shot", "text_only")


def load_captioner(
    model: str | Path = "ready", *, device: str = "auto", api_url: str | None = None
) -> Captioner:
    """The ready model, a folder that training wrote, or a model by name.

    The names are those of the shipped models (`p_ctrl`, `p_ctrl_phrase`, `r_ctrl`, `r_ctrl_boost`), the trivial
    `copy` and `template`, and `zero_shot` and `text_only`, which take a backbone after a colon.
    `remote:MODEL` and `remote_described:MODEL` are served by the OpenAI-compatible server at `api_url`.
    """
    if not isinstance(model, str | Path):
        raise InputError(f"model is {model!r}. Give a name or the path of a model folder.")
    name, _, backbone = str(model).partition(":")
    if isinstance(model, str) and name in ("remote", "remote_described"):
        return _load_remote(backbone, api_url, name == "remote_described")
    if api_url is not None:
        raise InputError(f"{str(model)!r} runs on this machine. Leave api_url out, or load 'remote:MODEL'.")
    if model in _TRIVIAL:
        return _TRIVIAL[name]()
    if isinstance(model, str) and name in _BASELINES:
        return _load_baseline(backbone or DEFAULT_VLM, name == "zero_shot", device)

    shipped = {folder.name: folder for folder in SHIPPED.glob("*/")} | {"ready": SHIPPED / VLM}
    folder = shipped.get(model, Path(model).expanduser()) if isinstance(model, str) else model
    if not (folder / "model.json").is_file():
        known = [
            *shipped,
            *_TRIVIAL,
            *_BASELINES,
            *(str(spec.parent) for spec in folder.parent.glob("*/model.json")),
        ]
        raise InputError(
            f"{str(model)!r} is neither a model's name nor a folder with a model.json. {did_you_mean(str(model), known)} "
            "`ctrlcic run` writes model folders to runs/<name>/models/."
        )
    captioner = _load_folder(folder, device)
    captioner.name = "ready" if model == "ready" else captioner.name
    return captioner


def _load_remote(model: str, api_url: str | None, described: bool) -> Captioner:
    from ctrlcic_lib.data.image_hashes import cache_folder
    from ctrlcic_lib.models.remote.captioner import RemoteCaptioner
    from ctrlcic_lib.models.remote.client import ChatClient

    if not (model and api_url):
        raise InputError(
            "A remote captioner needs a model and an address: load_captioner('remote:MODEL', api_url='http://…/v1')."
        )
    return RemoteCaptioner(ChatClient(api_url, model, cache_folder() / "replies"), described)


def _load_baseline(backbone: str, sees_images: bool, device: str) -> Captioner:
    from ctrlcic_lib.core.pretrained import pick_device
    from ctrlcic_lib.models.vlm.captioner import VisionLanguageCaptioner
    from ctrlcic_lib.models.vlm.network import VisionLanguageNetwork

    chosen = pick_device(device)
    return VisionLanguageCaptioner(
        VisionLanguageNetwork(backbone, None).for_inference(None, chosen), sees_images
    )


def _load_folder(folder: Path, device: str) -> Captioner:
    from ctrlcic_lib.core.pretrained import pick_device

    if str(read_versioned(folder / "model.json").get("method")) in COMPLETERS:
        from ctrlcic_lib.models.icap.captioner import load_completer

        return load_completer(folder, pick_device(device))
    spec = ModelSpec.load(folder)
    if spec.method == VLM:
        from ctrlcic_lib.models.vlm.controller import VisionLanguageController

        return VisionLanguageController(folder, spec, pick_device(device))
    if spec.method in T5_METHODS:
        from ctrlcic_lib.models.ctrl_cic.captioner import T5Captioner

        return T5Captioner(folder, spec, pick_device(device))
    raise InputError(
        f"{folder} holds a {spec.method!r} model, which writes no captions. Give a method's folder."
    )
