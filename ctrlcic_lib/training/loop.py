"""transformers' Trainer, with a progress bar, logs, checkpoints and a stop on a broken loss."""

import gc
import logging
import math
import os
import sys
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import regex
import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.integrations import TensorBoardCallback
from transformers.integrations import get_available_reporting_integrations as installed_loggers

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.pretrained import pick_device
from ctrlcic_lib.training.data import Batches, Steps
from ctrlcic_lib.training.settings import LESS_MEMORY, Schedule
from ctrlcic_lib.training.trainable import Trainable

MOST_LOADER_WORKERS = 4


@dataclass(frozen=True)
class TrainingPaths:
    """Where one training writes."""

    name: str
    folder: Path  # The model.
    checkpoints: Path
    logs: Path


class _Watch(TrainerCallback):
    def __init__(self, label: str, network: Trainable, dropout: bool) -> None:
        self.label, self.network, self.dropout = label, network, dropout

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress = bar(None, f"Training {self.label}", total=state.max_steps, initial=state.global_step)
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
        self.progress.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress.close()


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
    """Each item of `Steps` is a whole step of one process, so the gradient is accumulated here."""

    def __init__(self, network: Trainable, arguments: Any, schedule: Schedule, **options: Any) -> None:
        super().__init__(network, arguments, **options)
        self.schedule = schedule

    def get_train_dataloader(self) -> Any:
        workers = loader_workers(self.schedule)
        if workers:  # Or a tokeniser that has used threads would warn in each worker.
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        loader = torch.utils.data.DataLoader(
            self.train_dataset,
            collate_fn=itemgetter(0),
            num_workers=workers,
            # A fork has the controller of a notebook's cell and the corpus's nameless file. Neither can be pickled.
            multiprocessing_context="fork" if workers else None,
            # Or the collector would go through all that the worker inherits, for a fifth of its time.
            worker_init_fn=lambda _: gc.freeze(),
        )
        return self.accelerator.prepare(loader)

    def training_step(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        *earlier, last = inputs["pieces"]
        loss = 0
        for piece in earlier:
            with self.accelerator.no_sync(
                model
            ):  # Processes share their gradients once, after the last piece.
                loss += super().training_step(model, piece, *args, **kwargs)
        return loss + super().training_step(model, last, *args, **kwargs)

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """The loss that the network's own `forward` computes, weighted so that the pieces add up to the whole batch's."""
        weight = inputs.pop("weight")
        return model(**inputs)["loss"] * weight / self.schedule.gradient_accumulation


def loader_workers(schedule: Schedule) -> int:
    """The processes that build batches for each one that trains. Only on Linux is it safe to fork them."""
    if sys.platform != "linux":
        return 0
    if schedule.loader_workers is not None:
        return schedule.loader_workers
    if pick_device(schedule.device).type == "cpu":  # The network needs every core, and batches cost far less.
        return 0
    return min(MOST_LOADER_WORKERS, len(os.sched_getaffinity(0)) - 1)


def training_arguments(schedule: Schedule, checkpoints: Path, steps: int) -> Any:
    if schedule.report_to:
        installed = installed_loggers()
        missing = [name for name in schedule.report_to if name not in installed]
        if missing:
            raise InputError(
                f"report_to names {missing[0]!r}, which is unknown or not installed. "
                f"{did_you_mean(missing[0], installed)}"
            )
    return TrainingArguments(
        output_dir=str(checkpoints),
        max_steps=steps,
        per_device_train_batch_size=1,  # Each item of `Steps` is a batch already, in its order.
        learning_rate=schedule.learning_rate,
        warmup_steps=min(schedule.warmup_steps, steps // 2),
        seed=schedule.seed,
        bf16=schedule.precision == "bf16",
        use_cpu=pick_device(schedule.device).type == "cpu",
        save_steps=schedule.checkpoint_steps,
        save_total_limit=2,
        logging_steps=max(1, min(steps // 40, 1000)),
        logging_nan_inf_filter=False,
        disable_tqdm=True,  # Its bar has no label, and is a table in a notebook.
        report_to=[name for name in schedule.report_to if name != "tensorboard"],
    )


def fit(
    network: Trainable,
    batches: Batches,
    schedule: Schedule,
    paths: TrainingPaths,
    hook: EpochHook | None = None,
) -> list[tuple[int, float]]:
    """Train, going on from the last whole checkpoint if there is one. Returns (step, loss) pairs."""
    checkpoints = paths.checkpoints
    callbacks: list[Any] = [_Watch(paths.name, network, schedule.dropout)]
    arguments = training_arguments(
        schedule, checkpoints, schedule.max_steps or schedule.epochs * len(batches)
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel would hand the collator several batches.
    arguments.run_name = paths.name
    if hook:
        callbacks.append(_Epochs(hook, len(batches)))
    if "tensorboard" in schedule.report_to:
        board = TensorBoardCallback()
        callbacks.append(board)
        board.logging_dir = str(paths.logs)  # By default it lies among the checkpoints, which are deleted.
    if schedule.precision == "bf16":
        _prepare_for_bf16(network, arguments.use_cpu)
    if schedule.gradient_checkpointing:
        for part in network.children():
            if hasattr(part, "gradient_checkpointing_enable"):
                part.gradient_checkpointing_enable({"use_reentrant": False})  # type: ignore[operator]
    # Two checkpoints within a second make it doubt the file system's clock, though it still orders them rightly.
    logging.getLogger("transformers.trainer_utils").addFilter(_is_not_about_the_clock)
    trainer = _SharedTrainer(
        network,
        arguments,
        schedule,
        train_dataset=Steps(
            batches, arguments.max_steps, schedule.seed, processes.count(), schedule.gradient_accumulation
        ),
        callbacks=callbacks,
    )
    trainer.remove_callback(PrinterCallback)
    # The state file is written last, so it marks a checkpoint that a kill did not cut short.
    states = checkpoints.glob("checkpoint-*/trainer_state.json")
    whole = [state.parent for state in states if state.read_bytes().endswith((b"\n}\n", b"\n}\r\n"))]
    last = max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    try:
        trainer.train(resume_from_checkpoint=str(last) if last else None)
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or regex.search(
            "out of memory|DefaultCPUAllocator", str(error)
        ):
            raise InputError(f"Training {paths.name} ran out of memory. {LESS_MEMORY}") from error
        raise
    if hook:
        hook.finish()
    network.eval()
    return [
        (entry["step"], round(entry["loss"], 4)) for entry in trainer.state.log_history if "loss" in entry
    ]


def _prepare_for_bf16(network: Any, on_cpu: bool) -> None:
    for layer in network.modules():
        # Autocast would convert the frozen weights again at every step.
        if isinstance(layer, torch.nn.Linear) and not layer.weight.requires_grad:
            layer.weight = torch.nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
        if on_cpu and hasattr(layer, "config"):  # There, fused attention has a slow backward pass in bf16.
            layer.config._attn_implementation = "eager"


def _is_not_about_the_clock(record: logging.LogRecord) -> bool:
    return "mtime may not be reliable" not in record.getMessage()
