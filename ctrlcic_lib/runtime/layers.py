"""Modules that take the place of all layers of a Llama language model or a SigLIP vision tower.

transformers still does what surrounds the layers: embeddings, masks, positions and the cache.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.runtime.graph import ACTIVATIONS, Graph
from ctrlcic_lib.runtime.session import Session, converted

FILE = "layers.onnx"


def is_llama(language: Any) -> bool:
    return language.config.model_type == "llama" and language.config.hidden_act in ACTIVATIONS


def siglip_tower(model: Any) -> Any:
    """SmolVLM's vision tower, or None for another family."""
    is_smolvlm = model.config.model_type in ("idefics3", "smolvlm")
    return (
        model.model.vision_model
        if is_smolvlm and model.config.vision_config.hidden_act in ACTIVATIONS
        else None
    )


def convert_llama(backbone: str, weights: list[Path], language: Any) -> Path:
    return _converted(backbone, weights, _write_llama, language)


class LlamaLayers(nn.Module):
    def __init__(self, published: Path, adapted: Path, config: Any) -> None:
        super().__init__()
        sessions = {file: Session(file) for file in {published, adapted}}
        self._sessions = (sessions[adapted], sessions[published])
        self._disable_adapters = False
        self._count = config.num_hidden_layers
        self._empty = (config.num_key_value_heads, 0, config.head_dim)

    def forward(
        self,
        states: Tensor,
        attention_mask: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        **others: Any,
    ) -> Tensor:
        cache: Any = others.get("cache", others.get("past_key_values"))
        is_empty = not cache.get_seq_length()
        past = [np.zeros((len(states), *self._empty), np.float32)] * 2 * self._count
        if not is_empty:
            past = [part for layer in cache.layers for part in (layer.keys, layer.values)]
        turns = (
            table[..., : table.shape[-1] // 2].expand(len(states), -1, -1) for table in position_embeddings
        )
        outputs = self._sessions[self._disable_adapters](states, attention_mask, *turns, *past)
        states, *present = map(torch.from_numpy, outputs)
        for index, (keys, values) in enumerate(zip(present[::2], present[1::2], strict=True)):
            if is_empty:
                cache.update(keys, values, index)
            else:
                cache.layers[index].keys, cache.layers[index].values = keys, values
        return states


class SiglipLayers(nn.Module):
    def __init__(self, backbone: str, tower: Any) -> None:
        super().__init__()
        self._session = Session(_converted(backbone, [], _write_siglip, tower))

    def forward(self, states: Tensor, attention_mask: Tensor | None) -> Tensor:
        assert attention_mask is None, "One tile has no padding."
        return torch.from_numpy(self._session(states)[0])


class OutputLayer(nn.Module):
    def __init__(self, backbone: str, weights: list[Path], layer: nn.Linear) -> None:
        super().__init__()
        self._session = Session(_converted(backbone, weights, _write_output, layer))

    def forward(self, states: Tensor) -> Tensor:
        return torch.from_numpy(self._session(states)[0])


def _converted(backbone: str, weights: list[Path], write: Callable[[Path, Any], None], module: Any) -> Path:
    return converted(backbone, weights, write.__name__, lambda folder: write(folder / FILE, module)) / FILE


def _write_llama(file: Path, language: Any) -> None:
    graph = Graph(file)
    config = language.config
    presents: list[str] = []
    states, mask, cosines, sines = map(graph.input, ("states", "mask", "cosines", "sines"))
    heads = {"q_num_heads": config.num_attention_heads, "kv_num_heads": config.num_key_value_heads}
    for index, layer in enumerate(
        bar(language.layers, "Converting the language model to 8 bits", leave=False)
    ):
        attention, mlp = layer.self_attn, layer.mlp
        normed = graph.norm(states, layer.input_layernorm)
        *turning, values = graph.linear(normed, attention.q_proj, attention.k_proj, attention.v_proj)
        queries, keys = (
            graph.RotaryEmbedding(part, cosines, sines, num_heads=count)
            for part, count in zip(turning, heads.values(), strict=True)
        )
        past = graph.input(f"keys{index}"), graph.input(f"values{index}")
        mixed, *present = graph.Attention(queries, keys, values, mask, *past, **heads, outputs=3)
        presents += present
        states = graph.Add(states, graph.linear(mixed, attention.o_proj))
        gate, other = graph.linear(
            graph.norm(states, layer.post_attention_layernorm), mlp.gate_proj, mlp.up_proj
        )
        inner = graph.Mul(graph.activation(gate, config.hidden_act), other)
        states = graph.Add(states, graph.linear(inner, mlp.down_proj))
    graph.save([states, *presents])


def _write_siglip(file: Path, tower: Any) -> None:
    graph = Graph(file, refined=False)
    config = tower.config
    states = graph.input("states")
    for layer in bar(tower.encoder.layers, "Converting the vision tower to 8 bits", leave=False):
        attention = layer.self_attn
        normed = graph.norm(states, layer.layer_norm1)
        projected = graph.linear(normed, attention.q_proj, attention.k_proj, attention.v_proj)
        mixed = graph.MultiHeadAttention(
            *projected, num_heads=config.num_attention_heads, domain="com.microsoft"
        )
        states = graph.Add(states, graph.linear(mixed, attention.out_proj))
        inner = graph.activation(
            graph.linear(graph.norm(states, layer.layer_norm2), layer.mlp.fc1), config.hidden_act
        )
        states = graph.Add(states, graph.linear(inner, layer.mlp.fc2))
    graph.save([states])


def _write_output(file: Path, layer: nn.Linear) -> None:
    graph = Graph(file)
    graph.save([graph.linear(graph.input("states"), layer)])
