"""An entailment model, with an adapter that has learnt how captions speak."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.pretrained import fetching, load_pretrained
from ctrlcic_lib.core.tensors import widen_rows
from ctrlcic_lib.models.support.evidence import evidence
from ctrlcic_lib.runtime.deberta import RuntimeDeberta
from ctrlcic_lib.runtime.threads import beside_runtime
from ctrlcic_lib.training.spec import SHIPPED, WEIGHTS, ModelSpec
from ctrlcic_lib.training.trainable import Trainable, add_lora

if TYPE_CHECKING:
    from ctrlcic_lib.models.support import Claim

ADAPTER = SHIPPED / "support"
MOST_TOKENS = 384
BATCH_SIZE = 8


class SupportNetwork(Trainable):
    def __init__(self, backbone: str, lora_rank: int = 0) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        super().__init__()
        self.model = load_pretrained(AutoModelForSequenceClassification, backbone, dtype="auto")
        # The word table is half of the weights. Left as it is stored, only the rows in use are ever read from disk.
        table = self.model.get_input_embeddings()
        widen_rows(table)
        for parameter in self.model.parameters():
            if parameter is not table.weight:
                parameter.data = parameter.data.float()
        with fetching(backbone):
            self.tokenizer = AutoTokenizer.from_pretrained(backbone, trust_remote_code=False)
        labels = {label.lower(): index for index, label in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise InputError(f"{backbone} has no label 'entailment'. Give a model that was trained on MNLI.")
        self.entailment = labels["entailment"]
        if lora_rank:
            layers = self.model.base_model.encoder.layer
            add_lora(self.model, layers[len(layers) // 3 :], lora_rank)

    def read(self, claims: Sequence["Claim"]) -> Any:
        premises = [evidence(example, caption, spans) for caption, example, spans in claims]
        return self.tokenizer(
            premises,
            [caption for caption, _, _ in claims],
            padding=True,
            truncation=True,
            max_length=MOST_TOKENS,
            split_special_tokens=True,  # A typed "[SEP]" is text.
            return_tensors="pt",
        )

    def probabilities(self, **inputs: Tensor) -> Tensor:
        return self.model(**inputs).logits.float().softmax(dim=-1)[:, self.entailment]

    def forward(self, labels: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        logits = self.model(**inputs).logits.float()
        others = logits.index_fill(1, logits.new_tensor([self.entailment]).long(), -torch.inf)
        log_odds = logits[:, self.entailment] - others.logsumexp(dim=1)
        return {"loss": nn.functional.binary_cross_entropy_with_logits(log_odds, labels)}


class SupportModel:
    """`backbone` is any entailment model. The shipped adapter goes on the one that it was trained for."""

    def __init__(self, backbone: str, device: torch.device, quantize: bool) -> None:
        spec, self.device = ModelSpec.load(ADAPTER), device
        self._lock = threading.Lock()  # Widgets share the model, and its tokeniser serves one at a time.
        if backbone == spec.backbone:
            self.network = SupportNetwork(backbone, spec.lora_rank).for_inference(ADAPTER / WEIGHTS, device)
        else:
            self.network = SupportNetwork(backbone).to(device)
        self.on_runtime = quantize and backbone == spec.backbone
        if self.on_runtime:
            self._converted = RuntimeDeberta(backbone, ADAPTER / WEIGHTS, self.network.model)

    @torch.no_grad()
    @beside_runtime
    def __call__(self, claims: Sequence["Claim"]) -> list[float]:
        with self._lock:
            if self.on_runtime:  # One text fills a CPU, so padding would only add work.
                return [self._probability(claim) for claim in claims]
            probabilities = []
            for start in range(0, len(claims), BATCH_SIZE):
                inputs = self.network.read(claims[start : start + BATCH_SIZE]).to(self.device)
                probabilities += self.network.probabilities(**inputs).tolist()
            return probabilities

    def _probability(self, claim: "Claim") -> float:
        logits = self._converted(self.network.read([claim]).input_ids[0])
        return logits.softmax(dim=0)[self.network.entailment].item()


shared_model = lru_cache(maxsize=1)(SupportModel)
