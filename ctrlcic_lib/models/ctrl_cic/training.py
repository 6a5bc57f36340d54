"""Training a controller's captioner, or the weight predictor, into a model folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import set_seed

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.ctrl_cic.network import T5Network, WeightPredictor
from ctrlcic_lib.models.ctrl_cic.recipes import T5Recipes
from ctrlcic_lib.models.ctrl_cic.text_for_image import StandIns, mean_picture
from ctrlcic_lib.models.spec import PREDICTOR_WEIGHTS, WEIGHTS, ModelSpec
from ctrlcic_lib.models.trainable import Trainable
from ctrlcic_lib.training.data import Batches, Item, TrainingData, source_and_target_length
from ctrlcic_lib.training.loop import Place, fit
from ctrlcic_lib.training.plan import Plan

PRIMING_PAIRS = 20_000


def train_captioner(controller: Controller, plan: Plan, place: Place) -> ModelSpec:
    settings, (spec, recipes) = plan.settings, _prepare(plan)
    network, item = T5Network(spec, controller), partial(recipes.captioner_item, controller)
    spec.training["losses"] = _fit(
        network, WEIGHTS, spec, recipes, item, settings.batch_size, settings.max_steps, plan, place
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
        network, PREDICTOR_WEIGHTS, spec, recipes, recipes.predictor_item, size, steps, plan, place
    )
    return spec


def _prepare(plan: Plan) -> tuple[ModelSpec, T5Recipes]:
    settings, data, encoder = plan.settings, plan.data, plan.settings.image_encoder
    features, captions = data.features(encoder, settings.device), None
    if settings.text_for_image and data.examples.lacks_images:
        captions = data.caption_vectors(encoder, settings.device)
    scores = data.scores(plan.scorer, settings.context_tokens, settings.device)
    spec = ModelSpec(
        plan.name,
        settings.backbone,
        **settings.pick("context_tokens", "caption_tokens", "lora_rank", "whole_titles"),
    )
    vectors, earlier = (
        captions if features is None else features,
        plan.start_folder and ModelSpec.load(plan.start_folder),
    )
    if earlier and (vectors is None or earlier.image_encoder == encoder):
        spec = replace(
            spec,
            image_encoder=earlier.image_encoder,
            image_width=earlier.image_width,
            image_mean=earlier.image_mean,
        )
    elif vectors is not None:
        mean = (
            mean_picture(encoder, features).astype(float).round(4).tolist()
            if settings.text_for_image
            else None
        )
        spec = replace(spec, image_encoder=encoder, image_width=vectors.shape[1], image_mean=mean)
    stand_ins = None
    if captions is not None:
        centre = np.array(spec.image_mean, np.float32) if spec.image_mean else mean_picture(encoder, features)
        stand_ins = StandIns(captions, centre, settings.text_noise, settings.seed)
    set_seed(settings.seed)
    return spec, T5Recipes(TrainingData(data.examples, features, scores), settings, stand_ins)


def _prime(network: Any, recipes: T5Recipes) -> None:
    table = next(
        module for module in network.modules() if isinstance(module, torch.nn.Embedding)
    ).weight.detach()
    count, vocabulary, images, words = len(recipes.data.pairs), recipes.layout.vocabulary, [], []
    for index in range(0, count, count // PRIMING_PAIRS + 1):
        image, tokens = (
            np.asarray(recipes.image(index, clean=True)),
            vocabulary.encode(recipes.data.pair(index)[1]),
        )
        if image.any() and tokens:
            images.append(torch.tensor(image))
            words.append(table[tokens].sum(dim=0) / len(tokens) ** 0.5)
    if images:
        network.projection.prime(torch.stack(images), torch.stack(words))


def _fit(
    network: Trainable,
    file: str,
    spec: ModelSpec,
    recipes: T5Recipes,
    item: Callable[[int], Item],
    size: int,
    steps: int | None,
    plan: Plan,
    place: Place,
) -> list[tuple[int, float]]:
    settings, count = plan.settings, len(recipes.data.pairs)
    lengths = [
        source_and_target_length(item(index)) if settings.batch_by_length else (0, 0)
        for index in range(count)
    ]
    batches, start = Batches(item, lengths, size, settings.seed), plan.start_folder
    # A projection is of one encoder's vectors, and means nothing for another's.
    keeps_projection = start is not None and ModelSpec.load(start).image_encoder == spec.image_encoder
    if spec.image_mean and not keeps_projection:
        _prime(network, recipes)
    if start:
        network.load_weights(start / file, leave=() if keeps_projection else ("projection.",))
        # A limit meant for a large corpus would go over a small one many times, and undo what was learnt.
        steps = steps and (steps if plan.exact_steps else min(steps, settings.epochs * len(batches)))
    losses = fit(network, batches, settings.model_copy(update={"max_steps": steps}), place)
    network.save_weights(place.folder / file)
    return losses
