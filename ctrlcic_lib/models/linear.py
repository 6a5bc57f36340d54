"""Linear layers for decoding, where a CPU spends its time fetching weights and not multiplying them."""

import platform
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

LEAST_WEIGHTS = 2**16  # Smaller layers stay in the processor's cache anyway.


class DecodingLinear:
    """A layer's present weights. On x86 they are stored in 16 bits; activations and sums stay fp32."""

    def __init__(self, layer: nn.Linear, copy: bool = False) -> None:
        self._weight, self._bias = (
            layer.weight.detach().clone() if copy else layer.weight.detach(),
            layer.bias,
        )
        self._is_packed = (
            self._weight.device.type == "cpu"
            and self._weight.numel() >= LEAST_WEIGHTS
            and platform.machine().lower() in ("x86_64", "amd64")  # ARM Linux builds name these engines too.
            and torch.backends.quantized.engine in ("x86", "fbgemm")
            and hasattr(torch.ops.quantized, "linear_dynamic_fp16")
        )

    @cached_property
    def _packed(self) -> Any:
        packed = torch.ops.quantized.linear_prepack_fp16(self._weight, self._bias)
        del self._weight
        return packed

    def pack_now(self) -> bool:
        """Whether there is a 16-bit copy, after which the layer's own weights are not needed."""
        return self._is_packed and self._packed is not None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._is_packed:
            return torch.ops.quantized.linear_dynamic_fp16(inputs.detach(), self._packed)
        return nn.functional.linear(inputs, self._weight, self._bias)


def linear_layers(*parts: nn.Module) -> Iterator[nn.Linear]:
    return (module for part in parts for module in part.modules() if isinstance(module, nn.Linear))


def speed_up_decoding(model: Any, frees_weights: bool = False) -> None:
    """For a model that is on its device and will not be trained. Freed weights read as NaN."""
    for layer in linear_layers(model.get_decoder(), model.get_output_embeddings()):
        layer.forward = fast = DecodingLinear(layer)  # type: ignore[method-assign, assignment]
        if frees_weights and fast.pack_now():
            layer.weight = nn.Parameter(torch.tensor(torch.nan).expand_as(layer.weight), requires_grad=False)
