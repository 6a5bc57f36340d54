"""A T5 encoder and decoding step.

Rows that read one text share one copy of its keys and values. Both are linear in the encoder's states, so R-Ctrl's
moving weights scale the attention instead, to the same effect.
"""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.core.tensors import pad, rows_by_group
from ctrlcic_lib.decoding.t5_engine import Step, T5Engine
from ctrlcic_lib.runtime.graph import ACTIVATIONS, Graph
from ctrlcic_lib.runtime.session import Session, converted

HIDDEN = -1e9  # Added to the attention scores of padding.
TABLES = "tables.safetensors"
Arrays = list[np.ndarray]  # Each layer's keys, then its values: [row or source, head, position, width].


def is_supported(config: Any) -> bool:
    """LongT5's encoder attends in blocks, and stays in PyTorch."""
    return config.model_type in ("t5", "mt5") and config.dense_act_fn in ACTIVATIONS


class RuntimeEncoder:
    def __init__(self, folder: Path) -> None:
        self.tables = load_file(folder / TABLES)
        self._encoder = Session(folder / "encoder.onnx")

    @classmethod
    def of(cls, backbone: str, weights: Path, encoder: Any) -> "RuntimeEncoder":
        def write(folder: Path) -> None:
            save_file(_write_encoder(folder, encoder), folder / TABLES)

        return cls(converted(backbone, [weights], "encoder", write))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.tables["embeddings"][tokens].float()

    def encode(self, embeddings: Tensor) -> Tensor:
        bias = _position_bias(self.tables["encoder_bias"], len(embeddings), len(embeddings))
        return torch.from_numpy(self._encoder(embeddings[None], bias)[0][0])


class RuntimeT5(RuntimeEncoder, T5Engine):
    def __init__(self, backbone: str, weights: Path, load: Callable[[], Any]) -> None:
        """`load` gives the PyTorch model, and is called only if the cache has no copy."""
        folder = converted(backbone, [weights], "t5", lambda folder: _write(folder, load))
        super().__init__(folder)
        self._project, self._step = Session(folder / "source.onnx"), Session(folder / "step.onnx")
        self.device = torch.device("cpu")
        self.parameter_count = int(self.tables["parameters"])

    def source(self, states: Tensor) -> Arrays:
        return self._project(states[None])

    def stack(self, sources: Sequence[Arrays]) -> tuple[Arrays, Tensor]:
        padding = pad([[0.0] * source[0].shape[2] for source in sources], HIDDEN)[0][:, None, None]
        if len(sources) == 1:
            return sources[0], padding
        _, heads, _, width = sources[0][0].shape
        stacked = np.zeros((len(sources[0]), len(sources), heads, padding.shape[-1], width), np.float32)
        for index, source in enumerate(sources):
            for target, array in zip(stacked, source, strict=True):
                target[index, :, : array.shape[2]] = array[0]
        return list(stacked), padding

    def step(self, sources: tuple[Arrays, Tensor], past: Arrays | None, step: Step) -> tuple[Tensor, Arrays]:
        cross, padding = sources
        new = step.tokens.shape[1]
        length = step.mask.shape[1]
        if past is None:
            past = [np.zeros_like(cross[0][:1, :, :0]).repeat(max(step.parents) + 1, axis=0)] * len(cross)
        members, seats = rows_by_group(step.source_of, len(padding), self.device)
        weights = torch.ones(1)
        if step.weights is not None:
            weights = step.weights[members].repeat_interleave(new, dim=1)[:, None]
        visible = step.mask[:, None, None].expand(-1, 1, new, -1).tril(length - new)
        logits, *past = self._step(
            self.embed(step.tokens),
            np.array(step.parents),
            _position_bias(self.tables["decoder_bias"], new, length) + HIDDEN * (1 - visible),
            *(members, seats, padding, weights),
            np.arange(new - 1 if step.last_only else 0, new),
            *(
                array
                for past_array, source_array in zip(past, cross, strict=True)
                for array in (past_array[:, :, : length - new], source_array)
            ),
        )
        return torch.from_numpy(logits), past


def _position_bias(table: Tensor, new: int, length: int) -> Tensor:
    """[1, head, new position, position], from a table by distance."""
    reach = table.shape[1] // 2
    positions = torch.arange(length)
    return table[:, (positions - positions[-new:, None]).clamp(-reach, reach) + reach][None]


def _bias_table(stack: Any) -> Tensor:
    attention = stack.block[0].layer[0].SelfAttention
    reach = attention.relative_attention_max_distance  # All that is further shares one bucket.
    return attention.compute_bias(2 * reach + 1, 2 * reach + 1)[0, :, reach].detach().contiguous()


def _write(folder: Path, load: Callable[[], Any]) -> None:
    tables = _write_encoder(folder, load().get_encoder())
    gc.collect()  # A checkpoint is one memory map. Only a new one lets go of the half that has been read.
    model = load()
    tables["decoder_bias"] = _bias_table(model.get_decoder())
    count = sum(parameter.numel() for name, parameter in model.named_parameters() if "lora_" not in name)
    save_file(tables | {"parameters": torch.tensor(count)}, folder / TABLES)
    _write_source(Graph(folder / "source.onnx", refined=False), model)
    _write_step(Graph(folder / "step.onnx"), model)


def _write_encoder(folder: Path, encoder: Any) -> dict[str, Tensor]:
    graph = Graph(folder / "encoder.onnx", refined=False)
    states, bias = graph.input("embeddings"), graph.input("bias")
    for block in bar(encoder.block, "Converting the encoder to 8 bits", leave=False):
        states = _attend_to_self(graph, states, block.layer[0], bias)[0]
        states = _feed_forward(graph, states, block.layer[1], encoder.config)
    graph.save([graph.norm(states, encoder.final_layer_norm)])
    return {"embeddings": encoder.embed_tokens.weight.detach().half(), "encoder_bias": _bias_table(encoder)}


def _write_source(graph: Graph, model: Any) -> None:
    states = graph.input("states")
    outputs: list[str] = []
    for block in model.get_decoder().block:
        attention = block.layer[1].EncDecAttention
        outputs += [_heads(graph, part, attention) for part in graph.linear(states, attention.k, attention.v)]
    graph.save(outputs)


def _write_step(graph: Graph, model: Any) -> None:
    states = graph.input("embeddings")
    parents = graph.indices("parents")
    bias = graph.input("bias")
    members, seats = graph.indices("members"), graph.indices("seats")
    padding = graph.input("padding")
    weights = graph.input("weights")
    wanted = graph.indices("wanted")
    decoder = model.get_decoder()
    config = model.config
    presents: list[str] = []
    by_row = graph.Concat([-1], graph.Shape(states, start=1, end=2), [config.num_heads * config.d_kv], axis=0)
    for index, block in enumerate(bar(decoder.block, "Converting the decoder to 8 bits", leave=False)):
        past_keys, keys, past_values, values = (
            graph.input(f"{whose}_{what}{index}")
            for what in ("keys", "values")
            for whose in ("past", "source")
        )
        self_attention, cross_attention, feed_forward = block.layer
        past = graph.Gather(past_keys, parents), graph.Gather(past_values, parents)
        states, *present = _attend_to_self(graph, states, self_attention, bias, *past)
        presents += present

        attention = cross_attention.EncDecAttention
        queries = graph.Gather(
            graph.linear(graph.norm(states, cross_attention.layer_norm), attention.q), members
        )
        scores = graph.MatMul(_heads(graph, queries, attention), graph.Transpose(keys, perm=[0, 1, 3, 2]))
        shares = graph.Mul(graph.Softmax(graph.Add(graph.Mul(scores, weights), padding)), weights)
        mixed = graph.Reshape(graph.Transpose(graph.MatMul(shares, values), perm=[0, 2, 1, 3]), by_row)
        states = graph.Add(states, graph.linear(graph.Gather(mixed, seats), attention.o))
        states = _feed_forward(graph, states, feed_forward, config)
    states = graph.norm(graph.Gather(states, wanted, axis=1), decoder.final_layer_norm)
    if getattr(config, "scale_decoder_outputs", False):  # mT5 has no such setting.
        states = graph.Mul(states, config.d_model**-0.5)
    graph.save([graph.linear(states, model.lm_head), *presents])


def _heads(graph: Graph, states: str, attention: Any) -> str:
    """[source, ..., width] as [source, head, position, width]."""
    shape = [0, -1, attention.n_heads, attention.key_value_proj_dim]
    return graph.Transpose(graph.Reshape(states, shape), perm=[0, 2, 1, 3])


def _attend_to_self(graph: Graph, states: str, layer: Any, bias: str, *past: str) -> list[str]:
    """The new states and, given earlier keys and values, all of those."""
    attention, heads = layer.SelfAttention, layer.SelfAttention.n_heads
    projected = graph.linear(graph.norm(states, layer.layer_norm), attention.q, attention.k, attention.v)
    outputs = graph.Attention(
        *projected, bias, *past, q_num_heads=heads, kv_num_heads=heads, scale=1.0, outputs=1 + len(past)
    )
    mixed, *present = outputs if past else [outputs]
    return [graph.Add(states, graph.linear(mixed, attention.o)), *present]


def _feed_forward(graph: Graph, states: str, layer: Any, config: Any) -> str:
    dense = layer.DenseReluDense
    normed = graph.norm(states, layer.layer_norm)
    if config.is_gated_act:
        gate, other = graph.linear(normed, dense.wi_0, dense.wi_1)
        inner = graph.Mul(graph.activation(gate, config.dense_act_fn), other)
    else:
        inner = graph.activation(graph.linear(normed, dense.wi), config.dense_act_fn)
    return graph.Add(states, graph.linear(inner, dense.wo))
