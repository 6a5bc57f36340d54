"""transformers' Trainer, with plain progress lines, checkpoints and a stop on a broken loss."""

import math
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.pretrained import pick_device
from ctrlcic_lib.core.progress import Progress
from ctrlcic_lib.models.trainable import Trainable
from ctrlcic_lib.training.data import Batches, Steps
from ctrlcic_lib.workspace.config import Params


class _Watch(TrainerCallback):
    def __init__(self, label: str, network: Trainable, dropout: bool) -> None:
        self.label, self.network, self.dropout = label, network, dropout

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress = Progress(f"Training {self.label}", state.max_steps, state.global_step)
        if not self.dropout:
            # The Trainer turns training mode on at each step, so the rates themselves go to zero.
            for module in self.network.modules():
                if isinstance(module, torch.nn.Dropout):
                    module.p = 0.0
                elif isinstance(getattr(module, "dropout", None), float):
                    module.dropout = 0.0  # type: ignore[assignment]

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"]):
            raise InputError(f"The loss of {self.label} is {logs['loss']}. Lower learning_rate, or use fp32.")
        self.progress.update(state.global_step, f", loss {logs['loss']:.3f}")


class EpochHook(Protocol):
    def after_epoch(self, epoch: int) -> None: ...
    def finish(self) -> None: ...


class _Epochs(TrainerCallback):
    """To the Trainer, all of training is one epoch."""

    def __init__(self, hook: EpochHook, steps: int) -> None:
        self.hook, self.steps = hook, steps

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self.steps == 0:
            self.hook.after_epoch(state.global_step // self.steps)


class _SharedTrainer(Trainer):
    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Weighted, so that the mean over processes is the loss of the whole batch."""
        weight = inputs.pop("weight")
        return model(**inputs)["loss"] * weight


def training_arguments(params: Params, checkpoints: Path, steps: int) -> Any:
    return TrainingArguments(
        output_dir=str(checkpoints),
        max_steps=steps,
        per_device_train_batch_size=1,  # Each item of `Steps` is a batch already, in its order.
        train_sampling_strategy="sequential",
        learning_rate=params.learning_rate,
        warmup_steps=min(params.warmup_steps, steps // 2),
        seed=params.seed,
        bf16=params.precision == "bf16",
        use_cpu=pick_device(params.device).type == "cpu",
        save_steps=params.checkpoint_steps,
        save_total_limit=2,
        logging_steps=max(1, min(steps // 40, 1000)),
        logging_nan_inf_filter=False,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        disable_tqdm=True,
        report_to="none",
    )


def fit(
    network: Trainable,
    batches: Batches,
    params: Params,
    checkpoints: Path,
    label: str,
    max_steps: int | None,
    hook: EpochHook | None = None,
) -> list[tuple[int, float]]:
    """Train, going on from the last whole checkpoint if there is one. Returns (step, loss) pairs."""
    arguments = training_arguments(params, checkpoints, max_steps or params.epochs * len(batches))
    arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel would hand the collator several batches.
    trainer = _SharedTrainer(
        network,
        arguments,
        data_collator=itemgetter(0),
        train_dataset=Steps(batches, arguments.max_steps, params.seed, processes.count()),
        callbacks=[_Watch(label, network, params.dropout), *([_Epochs(hook, len(batches))] if hook else [])],
    )
    trainer.remove_callback(PrinterCallback)
    # The state file is written last, so it marks a checkpoint that a kill did not cut short.
    states = checkpoints.glob("checkpoint-*/trainer_state.json")
    whole = [state.parent for state in states if state.read_bytes().endswith((b"\n}\n", b"\n}\r\n"))]
    last = max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=str(last) if last else None)
    if hook:
        hook.finish()
    network.eval()
    return [
        (entry["step"], round(entry["loss"], 4)) for entry in trainer.state.log_history if "loss" in entry
    ]
