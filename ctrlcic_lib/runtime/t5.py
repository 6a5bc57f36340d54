"""A T5 encoder and decoding step, as `TorchT5` has them."""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.decoding.t5_engine import HIDDEN, KeysAndValues, Sources, Step, StepResult, T5Engine
from ctrlcic_lib.runtime.graph import ACTIVATIONS, Graph
from ctrlcic_lib.runtime.session import Session, converted, damaged

TABLES = "tables.safetensors"
_STEP_INDICES = ("parents", "by_row", "row_places", "by_source", "source_places", "wanted")


def is_supported(config: Any) -> bool:
    """LongT5's encoder attends in blocks, and stays in PyTorch."""
    return config.model_type in ("t5", "mt5") and config.dense_act_fn in ACTIVATIONS


class RuntimeEncoder:
    def __init__(self, folder: Path) -> None:
        try:
            self.tables = load_file(folder / TABLES)
        except (OSError, SafetensorError) as error:
            raise damaged(folder / TABLES, error) from error
        self._encoder = Session(folder / "encoder.onnx")

    @classmethod
    def of(cls, backbone: str, weights: Path, encoder: Any) -> "RuntimeEncoder":
        def write(folder: Path) -> None:
            save_file(_write_encoder(folder, encoder), folder / TABLES)

        return cls(converted(backbone, [weights], "encoder", write))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.tables["embeddings"][tokens].float()

    def encode(self, texts: Sequence[Tensor]) -> list[Tensor]:
        """One at a time: a text's tokens are enough to fill a CPU, and padding would only add work."""
        states = []
        for embeddings in texts:
            bias = _position_bias(self.tables["encoder_bias"], len(embeddings), len(embeddings))
            states.append(torch.from_numpy(self._encoder(embeddings[None], bias)[0][0]))
        return states


class RuntimeT5(RuntimeEncoder, T5Engine):
    def __init__(self, backbone: str, weights: Path, load: Callable[[], Any]) -> None:
        """`load` gives the PyTorch model, and is called only if the cache has no copy."""
        folder = converted(backbone, [weights], "t5", lambda folder: _write(folder, load))
        super().__init__(folder)
        self._project, self._step = Session(folder / "source.onnx"), Session(folder / "step.onnx")
        self.device = torch.device("cpu")
        self.parameter_count = int(self.tables["parameters"])

    def source(self, states: Tensor) -> KeysAndValues:
        return list(map(torch.from_numpy, self._project(states[None])))

    def step(self, sources: Sources, past: KeysAndValues | None, step: Step) -> StepResult:
        new, length = step.visible.shape[2:]
        if past is None:
            _, heads, _, width = sources.keys_and_values[0].shape
            past = [torch.zeros(int(step.parents.max()) + 1, heads, 0, width)] * len(sources.keys_and_values)
        outputs = self._step(
            self.embed(step.tokens),
            _position_bias(self.tables["decoder_bias"], new, length) + HIDDEN * (1 - step.visible),
            sources.padding,
            step.weights,
            *(getattr(step, name) for name in _STEP_INDICES),
            *(tensor[:, :, : length - new] for tensor in past),
            *sources.keys_and_values,
        )
        logits, cross_attention, *present = map(torch.from_numpy, outputs)
        return StepResult(logits, present, cross_attention)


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
        attention = block.layer[0].SelfAttention
        normed = graph.norm(states, block.layer[0].layer_norm)
        projected = graph.linear(normed, attention.q, attention.k, attention.v)
        mixed = graph.Attention(*projected, bias, **_attention_settings(attention))
        states = graph.Add(states, graph.linear(mixed, attention.o))
        states = _feed_forward(graph, states, block.layer[1], encoder.config)
    graph.save([graph.norm(states, encoder.final_layer_norm)])
    return {"embeddings": encoder.embed_tokens.weight.detach().half(), "encoder_bias": _bias_table(encoder)}


def _write_source(graph: Graph, model: Any) -> None:
    states = graph.input("states")
    outputs: list[str] = []
    for block in model.get_decoder().block:
        attention = block.layer[1].EncDecAttention
        projected = graph.linear(states, attention.k, attention.v)
        outputs += [graph.heads(part, model.config.num_heads, model.config.d_kv) for part in projected]
    graph.save(outputs)


def _write_step(graph: Graph, model: Any) -> None:
    decoder, config = model.get_decoder(), model.config
    states, bias, padding, weights = map(graph.input, ("embeddings", "bias", "padding", "weights"))
    parents, by_row, row_places, by_source, source_places, wanted = map(graph.indices, _STEP_INDICES)
    past = [graph.input(f"past{index}") for index in range(2 * len(decoder.block))]
    sources = [graph.input(f"source{index}") for index in range(2 * len(decoder.block))]
    by_token = [-1, config.num_heads * config.d_kv]
    presents, cross_attention = list[str](), list[str]()
    for index, block in enumerate(bar(decoder.block, "Converting the decoder to 8 bits", leave=False)):
        to_self, to_source, feed_forward = block.layer
        pair = slice(2 * index, 2 * index + 2)

        attention = to_self.SelfAttention
        projected = graph.linear(
            graph.norm(states, to_self.layer_norm), attention.q, attention.k, attention.v
        )
        rows = [graph.Gather(part, by_row) for part in projected]
        earlier = [graph.Gather(part, parents) for part in past[pair]]
        mixed, *present = graph.Attention(*rows, bias, *earlier, **_attention_settings(attention), outputs=3)
        presents += present
        mixed = graph.Gather(graph.Reshape(mixed, by_token), row_places)
        states = graph.Add(states, graph.linear(mixed, attention.o))

        attention, (keys, values) = to_source.EncDecAttention, sources[pair]
        queries = graph.Gather(graph.linear(graph.norm(states, to_source.layer_norm), attention.q), by_source)
        scores = graph.MatMul(graph.heads(queries, config.num_heads, config.d_kv), graph.transposed(keys))
        shares = graph.Softmax(graph.Add(graph.Mul(scores, weights), padding))
        cross_attention.append(graph.Gather(shares, [-1], axis=2))
        mixed = graph.Transpose(graph.MatMul(graph.Mul(shares, weights), values), perm=[0, 2, 1, 3])
        mixed = graph.Gather(graph.Reshape(mixed, by_token), source_places)
        states = graph.Add(states, graph.linear(mixed, attention.o))

        states = _feed_forward(graph, states, feed_forward, config)
    states = graph.norm(graph.Gather(states, wanted), decoder.final_layer_norm)
    if getattr(config, "scale_decoder_outputs", False):  # mT5 has no such setting.
        states = graph.Mul(states, config.d_model**-0.5)
    graph.save([graph.linear(states, model.lm_head), graph.Concat(*cross_attention, axis=2), *presents])


def _attention_settings(attention: Any) -> dict[str, float]:
    return {"q_num_heads": attention.n_heads, "kv_num_heads": attention.n_heads, "scale": 1.0}


def _feed_forward(graph: Graph, states: str, layer: Any, config: Any) -> str:
    dense = layer.DenseReluDense
    normed = graph.norm(states, layer.layer_norm)
    if config.is_gated_act:
        gate, other = graph.linear(normed, dense.wi_0, dense.wi_1)
        inner = graph.Mul(graph.activation(gate, config.dense_act_fn), other)
    else:
        inner = graph.activation(graph.linear(normed, dense.wi), config.dense_act_fn)
    return graph.Add(states, graph.linear(inner, dense.wo))
