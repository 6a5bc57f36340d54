"""The two networks of Ctrl-CIC: a T5 captioner with one image token, and R-Ctrl's weight predictor."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.pretrained import load_pretrained
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.ctrl_cic.layout import IMAGE_POSITION
from ctrlcic_lib.models.spec import ModelSpec
from ctrlcic_lib.models.trainable import Trainable, add_lora

FAMILIES = ("t5", "longt5", "mt5")  # Their decoders are alike.
RIDGE = 9.0  # As if the vectors had noise of three times their length, which is about what a picture adds.


def load_backbone(spec: ModelSpec) -> Any:
    from transformers import AutoModelForSeq2SeqLM

    model = load_pretrained(AutoModelForSeq2SeqLM, spec.backbone)
    if (family := model.config.model_type) not in FAMILIES:
        raise InputError(
            f"The backbone {spec.backbone} is a {family} model. Use one of: {', '.join(FAMILIES)}."
        )
    for layer in model.modules():
        if type(getattr(layer, "act", None)).__name__ == "NewGELUActivation":
            layer.act = nn.GELU("tanh")  # The same function, as one operation and not eight.
    return model


class CentredProjection(nn.Linear):
    """It reads only how a picture differs from the mean one."""

    mean: Tensor

    def __init__(self, mean: list[float], width: int) -> None:
        super().__init__(len(mean), width)
        self.register_buffer("mean", torch.tensor(mean), persistent=False)

    def centred(self, images: Tensor) -> Tensor:
        return normalize(normalize(images, dim=-1) - self.mean, dim=-1) * self.in_features**0.5

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(self.centred(images))

    @torch.no_grad()
    def prime(self, images: Tensor, words: Tensor) -> None:
        """Start as the ridge regression of the captions' word embeddings, which a frozen encoder can already read."""
        inputs, targets = self.centred(images), normalize(words - words.mean(dim=0), dim=-1)
        gram = inputs.T @ inputs + RIDGE * len(inputs) * torch.eye(self.in_features)
        weight = torch.linalg.solve(gram, inputs.T @ targets)
        self.weight.copy_(
            weight.T * words.norm(dim=1).mean() / (inputs @ weight).norm(dim=1).mean().clamp(min=1e-6)
        )
        self.bias.zero_()


def _projection(spec: ModelSpec, width: int) -> nn.Module:
    if spec.image_mean:
        return CentredProjection(spec.image_mean, width)
    return nn.Identity() if spec.image_width in (None, width) else nn.Linear(spec.image_width or 0, width)


def with_image(embeddings: Tensor, projection: nn.Module, image: Tensor | None) -> Tensor:
    embeddings = embeddings.clone()  # [example, position, width]
    # Zeros mean "no picture", before the projection and after it.
    embeddings[:, IMAGE_POSITION] = 0 if image is None else projection(image) * image.any(dim=1, keepdim=True)
    return embeddings


def _encode(
    encoder: Any, projection: nn.Module, tokens: Tensor, mask: Tensor, image: Tensor | None
) -> Tensor:
    embeddings = with_image(encoder.get_input_embeddings()(tokens), projection, image)
    return encoder(inputs_embeds=embeddings, attention_mask=mask).last_hidden_state


class T5Network(Trainable):
    def __init__(self, spec: ModelSpec, controller: Controller | None = None) -> None:
        super().__init__()
        self.recalibrate = (controller or Controller()).recalibrated
        self.model = load_backbone(spec)
        # Control happens in the decoder, and a frozen encoder needs no backward pass.
        add_lora(self.model, self.model.get_decoder(), spec.lora_rank)
        self.projection = _projection(spec, self.model.config.d_model)

    def encode(self, tokens: Tensor, mask: Tensor, image: Tensor | None = None) -> Tensor:
        return _encode(self.model.get_encoder(), self.projection, tokens, mask, image)

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        decoder_tokens: Tensor,
        labels: Tensor,
        image: Tensor | None = None,
        highlighted: Tensor | None = None,
        relevance: Tensor | None = None,
        strength: Tensor | None = None,
    ) -> dict[str, Tensor]:
        states = self.encode(tokens, mask, image)
        if highlighted is not None:
            states = self.recalibrate(states, highlighted, relevance=relevance, strength=strength)
        logits = self.model(
            encoder_outputs=(states,), attention_mask=mask, decoder_input_ids=decoder_tokens, use_cache=False
        ).logits
        return {
            "loss": nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten()),
            "logits": logits,
        }


class WeightPredictor(Trainable):
    """A second encoder that guesses each token's weight without the caption."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.encoder = load_backbone(spec).get_encoder()
        add_lora(self.encoder, self.encoder, spec.lora_rank)
        width = self.encoder.config.d_model
        self.projection = _projection(spec, width)
        self.head = nn.Linear(width, 1)
        nn.init.zeros_(self.head.weight)

    def logits(self, tokens: Tensor, mask: Tensor, image: Tensor | None = None) -> Tensor:
        return self.head(_encode(self.encoder, self.projection, tokens, mask, image)).squeeze(-1)

    def forward(
        self, tokens: Tensor, mask: Tensor, weights: Tensor, scored: Tensor, image: Tensor | None = None
    ) -> dict[str, Tensor]:
        losses = nn.functional.binary_cross_entropy_with_logits(
            self.logits(tokens, mask, image).float(), weights, reduction="none"
        )
        return {"loss": (losses * scored).sum() / scored.sum().clamp(min=1)}
