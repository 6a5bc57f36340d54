"""Training from a notebook cell."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctrlcic_lib.core import registry
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data.selection import Selection, examples_of
from ctrlcic_lib.models.base import Captioner
from ctrlcic_lib.models.loading import load_captioner, model_folder
from ctrlcic_lib.models.method import Method
from ctrlcic_lib.training.plan import Plan


def train(
    method: Any,
    corpus: Sequence[Example],
    *,
    scorer: Any = None,
    out: str | Path | None = None,
    start: str | Path | None = None,
    train_examples: int | None = None,
    **parameters: Any,
) -> Captioner:
    """Train a `Controller`, or a method by name, on the corpus's train split, or on all of it if it has no splits.

    scorer: a function of (example, words), a registered name or a T5 model's name.
    out: the model folder. Features, scores, checkpoints and logs go beside it, into `<out>.work`.
    start: a model's name or folder to go on from.
    train_examples: the size of a seeded sample.
    Other keywords are those of docs/parameters.md. The same call again reuses what is finished.
    """
    from ctrlcic_lib.training.preparation import Prepared

    name, _, chosen = registry.resolve(method, "method", "completer")
    if not isinstance(chosen, Method):
        raise InputError(f"method is {method!r:.80}. Give a cc.Controller, or the name of a method.")
    # A function is no setting, but it too is refused by a method that scores nothing.
    named = (
        {} if scorer is None else {"scorer": scorer if isinstance(scorer, str) else registry.name_of(scorer)}
    )
    if not (scorer is None or isinstance(scorer, str) or callable(scorer)):
        raise InputError(f"scorer is {scorer!r:.80}. Give a function of (example, words), or a name.")
    settings, examples = chosen.settings_class.check(parameters | named), examples_of(corpus)
    is_split = any(example.split for example in examples)
    splits = {
        split: Selection(examples, limit, settings.seed, captioned=True, split=split if is_split else None)
        for split, limit in (("train", train_examples), ("val", None if is_split else 0))
    }
    if not splits["train"]:
        raise InputError(
            "The corpus has no training example with a caption. Give some the split 'train', or none any."
        )

    with tempfile.TemporaryDirectory() as scratch:
        folder = _checked(Path(out).expanduser().resolve()) if out else Path(scratch, "model")
        work = folder.with_name(f"{folder.name}.work")
        precision = getattr(settings, "frozen_precision", "fp32")
        data, validation = (
            Prepared(selection, work, split, precision) for split, selection in splits.items()
        )
        scorer = getattr(settings, "scorer", None) if scorer is None else scorer
        earlier = None if start is None else model_folder(start)
        Plan(name, chosen, settings, data, folder, scorer, earlier, validation, exact_steps=True).run()
        return load_captioner(
            folder, device=settings.device, controller=None if isinstance(method, str) else chosen
        )


def _checked(folder: Path) -> Path:
    """Training replaces the whole folder, so it may hold nothing but an earlier model."""
    ours = ("model.json", "vocabulary.json", "inputs.sha256")
    if folder.is_file():
        raise InputError(f"out is {folder}, which is a file. Give a new folder.")
    for file in folder.glob("[!.]*"):
        if not (folder / "model.json").exists() or (file.name not in ours and file.suffix != ".safetensors"):
            raise InputError(
                f"{folder} holds {file.name}, which training would delete. Give a new folder as out."
            )
    return folder
