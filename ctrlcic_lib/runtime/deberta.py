"""The layers of a DeBERTa-v3 classifier. transformers still embeds the tokens, and reads the answer off the states."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.runtime.graph import Graph
from ctrlcic_lib.runtime.session import Session, converted

FILE = "layers.onnx"


class RuntimeDeberta:
    def __init__(self, backbone: str, weights: Path, model: Any) -> None:
        """It takes the place of the model's layers, which are freed."""
        folder = converted(backbone, [weights], "deberta", lambda folder: _write(folder / FILE, model))
        del model.base_model.encoder.layer
        self._model = model
        self._session = Session(folder / FILE)

    @torch.no_grad()
    def __call__(self, tokens: Tensor) -> Tensor:
        """The logits for one text's tokens, which have no padding."""
        model, encoder = self._model, self._model.base_model.encoder
        embeddings = model.base_model.embeddings(tokens[None])
        reach = encoder.position_buckets
        buckets = (encoder.get_rel_pos(embeddings) + reach).clamp(0, 2 * reach - 1)
        # A short text needs few of the buckets.
        needed, places = buckets.unique(return_inverse=True)
        [states] = self._session(embeddings, needed, places.repeat(1, model.config.num_attention_heads, 1, 1))
        return model.classifier(model.pooler(torch.from_numpy(states)))[0]


@torch.no_grad()
def _write(file: Path, model: Any) -> None:
    graph, encoder = Graph(file), model.base_model.encoder
    states, needed, places = graph.input("embeddings"), graph.indices("needed"), graph.indices("places")
    for layer in bar(encoder.layer, "Converting the entailment model to 8 bits", leave=False):
        attention, merging = layer.attention.self, layer.attention.output
        projected = graph.linear(states, attention.query_proj, attention.key_proj, attention.value_proj)
        mixed = _attend(graph, projected, attention, encoder.get_rel_embedding(), needed, places)
        states = graph.norm(graph.Add(states, graph.linear(mixed, merging.dense)), merging.LayerNorm)

        inner = graph.activation(graph.linear(states, layer.intermediate.dense), model.config.hidden_act)
        # With these weights in 8 bits too, a caption's probability moved by up to 0.3.
        outer = graph.Add(graph.MatMul(inner, layer.output.dense.weight.T), layer.output.dense.bias)
        states = graph.norm(graph.Add(states, outer), layer.output.LayerNorm)
    graph.save([states])


def _attend(
    graph: Graph, projected: list[str], attention: Any, distances: Tensor, needed: str, places: str
) -> str:
    """A score has three parts: a query with a key, and each of the two with the distance between them."""
    heads, width = attention.num_attention_heads, attention.attention_head_size
    queries, keys, values = (graph.heads(part, heads, width) for part in projected)

    def with_distances(content: str, projection: Any) -> str:
        """[1, head, token, needed bucket]"""
        table = projection(distances).unflatten(1, (heads, width)).transpose(0, 1)[None]
        return graph.MatMul(content, graph.transposed(graph.Gather(table, needed, axis=2)))

    of_queries = graph.GatherElements(with_distances(queries, attention.key_proj), places, axis=3)
    of_keys = graph.GatherElements(
        graph.transposed(with_distances(keys, attention.query_proj)), places, axis=2
    )
    scores = graph.Sum(graph.MatMul(queries, graph.transposed(keys)), of_queries, of_keys)
    mixed = graph.MatMul(graph.Softmax(graph.Mul(scores, (3 * width) ** -0.5)), values)
    return graph.Reshape(graph.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
