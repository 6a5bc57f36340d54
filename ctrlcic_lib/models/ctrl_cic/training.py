"""Training one T5 method, or the weight predictor, into a model folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from transformers import AutoTokenizer, set_seed

from ctrlcic_lib.core.pretrained import fetching
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.models.ctrl_cic.layout import T5Layout
from ctrlcic_lib.models.ctrl_cic.network import T5Network, WeightPredictor
from ctrlcic_lib.models.ctrl_cic.recipes import T5Recipes
from ctrlcic_lib.models.methods import T5_METHODS
from ctrlcic_lib.models.spec import PREDICTOR_WEIGHTS, WEIGHTS, ModelSpec
from ctrlcic_lib.training.data import Batches, Item, TrainingData, source_and_target_length
from ctrlcic_lib.training.loop import fit
from ctrlcic_lib.workspace.config import Params

PREDICTOR = "weight_predictor"


def recipes_for(data: TrainingData, params: Params) -> T5Recipes:
    with fetching(params.backbone):
        vocabulary = Vocabulary(AutoTokenizer.from_pretrained(params.backbone))
    return T5Recipes(data, T5Layout(vocabulary, params.context_tokens), params)


def train_t5(
    method: str, data: TrainingData, params: Params, start: Path | None, folder: Path, checkpoints: Path
) -> tuple[ModelSpec, list[tuple[int, float]]]:
    """Write the weights into `folder`. `start` is a model folder to go on from."""
    set_seed(params.seed)
    spec = ModelSpec(method, params.backbone, params.context_tokens, params.caption_tokens, params.lora_rank)
    if data.features is not None:
        spec = replace(spec, image_encoder=params.image_encoder, image_width=data.features.shape[1])
    elif start:
        earlier = ModelSpec.load(start)
        spec = replace(spec, image_encoder=earlier.image_encoder, image_width=earlier.image_width)
    recipes, indices = recipes_for(data, params), range(len(data.pairs))

    network: T5Network | WeightPredictor
    item: Callable[[int], Item]
    if method == PREDICTOR:
        network, file, max_steps = WeightPredictor(spec), PREDICTOR_WEIGHTS, params.predictor_max_steps
        torch.nn.init.constant_(network.head.bias, torch.tensor(recipes.mean_weight).logit().item())
        item, size = recipes.predictor_item, params.predictor_batch_size
    else:
        network, file, max_steps = T5Network(spec), WEIGHTS, params.max_steps
        item, size = partial(recipes.captioner_item, method), params.batch_size
    batches = Batches(item, [source_and_target_length(item(index)) for index in indices], size, params.seed)
    if start:
        network.load_weights(start / file, may_lack=("projection.",))
    if max_steps and start:
        max_steps = min(max_steps, params.epochs * len(batches))
    losses = fit(network, batches, params, checkpoints, method, max_steps)
    network.save_weights(folder / file)

    if method != PREDICTOR and T5_METHODS[method].control == "weights":
        boosted = T5_METHODS[method].trained_on == "phrases"
        spec = replace(spec, strength=params.boost if boosted else recipes.scores.alpha(params.alpha))
    return spec, losses
