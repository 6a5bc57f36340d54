"""Training a controller's captioner, or the weight predictor, into a model folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from transformers import set_seed

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.ctrl_cic.network import T5Network, WeightPredictor
from ctrlcic_lib.models.ctrl_cic.recipes import T5Recipes
from ctrlcic_lib.models.spec import PREDICTOR_WEIGHTS, WEIGHTS, ModelSpec
from ctrlcic_lib.models.trainable import Trainable
from ctrlcic_lib.training.data import Batches, Item, TrainingData, source_and_target_length
from ctrlcic_lib.training.loop import Place, fit
from ctrlcic_lib.training.plan import Plan


def train_captioner(controller: Controller, plan: Plan, place: Place) -> ModelSpec:
    settings, (spec, recipes) = plan.settings, _prepare(plan)
    network, item = T5Network(spec, controller), partial(recipes.captioner_item, controller)
    spec.training["losses"] = _fit(
        network, WEIGHTS, item, settings.batch_size, settings.max_steps, plan, place
    )
    if plan.first:
        shutil.copy(plan.first.folder / PREDICTOR_WEIGHTS, place.folder)
    return replace(spec, strength=controller.default_strength(settings, recipes.scores))


def train_predictor(plan: Plan, place: Place) -> ModelSpec:
    settings, (spec, recipes) = plan.settings, _prepare(plan)
    if (largest := float(abs(recipes.scores.scores).max(initial=0))) > 1.001:
        raise InputError(
            f"The scorer gave a score of size {largest:g}. R-Ctrl's weights need scores from -1 to 1."
        )
    network = WeightPredictor(spec)
    torch.nn.init.constant_(network.head.bias, torch.tensor(recipes.mean_weight).logit(1e-4).item())
    size, steps = settings.predictor_batch_size, settings.predictor_max_steps
    spec.training["losses"] = _fit(
        network, PREDICTOR_WEIGHTS, recipes.predictor_item, size, steps, plan, place
    )
    return spec


def _prepare(plan: Plan) -> tuple[ModelSpec, T5Recipes]:
    settings, data = plan.settings, plan.data
    features = data.features(settings.image_encoder, settings.device)
    scores = data.scores(plan.scorer, settings.context_tokens, settings.device)
    spec = ModelSpec(
        plan.name, settings.backbone, settings.context_tokens, settings.caption_tokens, settings.lora_rank
    )
    if features is not None:
        spec = replace(spec, image_encoder=settings.image_encoder, image_width=features.shape[1])
    elif plan.start_folder:
        earlier = ModelSpec.load(plan.start_folder)
        spec = replace(spec, image_encoder=earlier.image_encoder, image_width=earlier.image_width)
    set_seed(settings.seed)
    return spec, T5Recipes(TrainingData(data.examples, features, scores), settings)


def _fit(
    network: Trainable,
    file: str,
    item: Callable[[int], Item],
    size: int,
    steps: int | None,
    plan: Plan,
    place: Place,
) -> list[tuple[int, float]]:
    settings, count = plan.settings, sum(len(example.captions) for example in plan.data.examples)
    batches = Batches(
        item, [source_and_target_length(item(index)) for index in range(count)], size, settings.seed
    )
    if plan.start_folder:
        network.load_weights(plan.start_folder / file, may_lack=("projection.",))
        # A limit meant for a large corpus would go over a small one many times, and undo what was learnt.
        steps = steps and (steps if plan.exact_steps else min(steps, settings.epochs * len(batches)))
    losses = fit(network, batches, settings.model_copy(update={"max_steps": steps}), place)
    network.save_weights(place.folder / file)
    return losses
