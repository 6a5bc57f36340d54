"""Writing a network down as an ONNX graph, with 8-bit weights.

PyTorch's exporter would trace a network at full precision, for a quantiser to rewrite. Writing the few layers down
holds one matrix at a time, and is quick enough to do for every model that a user trains.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper, save
from torch import Tensor, nn

WEIGHT_LEVELS = 127
LEVELS = 63  # Of an activation. With one more bit, an x86 processor without VNNI would overflow.
Value = str | Tensor | float | list[int]  # A name in the graph, or a constant.
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("Relu", {}),
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
}
ACTIVATIONS = (*_ACTIVATIONS, "silu")


def _adapted_weight(layer: Any) -> Tensor:
    return layer.weight + layer.get_delta_weight("default") if hasattr(layer, "lora_A") else layer.weight


class Graph:
    """`graph.Add(a, b)` adds that ONNX operator, and returns the name of its output."""

    def __init__(self, file: Path, refined: bool = True) -> None:
        """`refined` multiplies the activations' rounding error too. A decoding step waits for its weights, so that
        costs it little, and keeps the last-digit differences between batches from growing into whole levels.
        """
        self._file = file
        self._refined = refined
        self._numbers = count()
        self._nodes, self._constants, self._inputs = list[Any](), list[Any](), list[Any]()

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return partial(self._add, operator)

    def input(self, name: str, kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, None))
        return name

    def indices(self, name: str) -> str:
        return self.input(name, TensorProto.INT64)

    def save(self, outputs: Sequence[str]) -> None:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, self._file.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        save(helper.make_model(graph, opset_imports=opsets, ir_version=11), self._file)

    def linear(self, states: str, *layers: Any) -> Any:
        """The output of each layer, from one product. Each token has its own scale, so others do not change it."""
        weight = torch.cat(list(map(_adapted_weight, layers))).detach().float()
        scales = weight.abs().amax(dim=1).clamp(min=1e-20) / WEIGHT_LEVELS
        weights = self._on_disk((weight / scales[:, None]).round().to(torch.int8).T)
        largest = self.ReduceMax(self.Abs(states), [-1])
        zero = torch.tensor(LEVELS + 1, dtype=torch.uint8)
        scaled = self.Div(states, largest)
        rounded = self.QuantizeLinear(scaled, 1 / LEVELS, zero)
        if self._refined:
            error = self.Sub(scaled, self.DequantizeLinear(rounded, 1 / LEVELS, zero))
            rounded = self.Concat(rounded, self.QuantizeLinear(error, 0.5 / LEVELS**2, zero), axis=0)
        product = self.MatMulIntegerToFloat(
            rounded, weights, 1 / LEVELS, scales, zero, domain="com.microsoft"
        )
        if self._refined:
            coarse, fine = self.Split(product, axis=0, num_outputs=2, outputs=2)
            product = self.Add(coarse, self.Mul(fine, 0.5 / LEVELS))
        product = self.Mul(product, largest)
        if layers[0].bias is not None:
            product = self.Add(product, torch.cat([layer.bias for layer in layers]))
        widths = [len(layer.weight) for layer in layers]
        return self.Split(product, widths, axis=-1, outputs=len(layers)) if layers[1:] else product

    def norm(self, states: str, layer: Any) -> str:
        if isinstance(layer, nn.LayerNorm):
            return self.LayerNormalization(states, layer.weight, layer.bias, epsilon=layer.eps)
        return self.RMSNormalization(states, layer.weight, epsilon=layer.variance_epsilon)

    def heads(self, states: str, count: int, width: int) -> str:
        """[group, ..., width] as [group, head, position, width]."""
        return self.Transpose(self.Reshape(states, [0, -1, count, width]), perm=[0, 2, 1, 3])

    def transposed(self, heads: str) -> str:
        return self.Transpose(heads, perm=[0, 1, 3, 2])

    def activation(self, states: str, name: str) -> str:
        if name == "silu":
            return self.Mul(states, self.Sigmoid(states))
        operator, attributes = _ACTIVATIONS[name]
        return self._add(operator, states, **attributes)

    def _add(self, operator: str, *inputs: Value, outputs: int = 1, **attributes: Any) -> Any:
        names = [self._name() for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, list(map(self._named, inputs)), names, **attributes))
        return names if outputs > 1 else names[0]

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        constant = torch.as_tensor(value).detach()
        constant = constant.float() if constant.is_floating_point() else constant
        self._constants.append(numpy_helper.from_array(constant.numpy(), self._name()))
        return self._constants[-1].name

    def _on_disk(self, weights: Tensor) -> str:
        tensor = TensorProto(
            name=self._name(),
            dims=weights.shape,
            data_type=TensorProto.INT8,
            data_location=TensorProto.EXTERNAL,
        )
        path = self._file.with_suffix(".weights")
        with path.open("ab") as file:
            place = {"location": path.name, "offset": file.tell(), "length": weights.numel()}
            weights.contiguous().numpy().tofile(file)
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return tensor.name
