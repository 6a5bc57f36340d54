"""A controller's own weights would be neither trained nor saved, so one that has any is refused."""

from typing import Any

import torch

from ctrlcic_lib.core.errors import InputError

_DEPTH = 4  # Of lists and dicts within each other.


def refuse_held_weights(controller: Any) -> None:
    attributes = {
        name: value
        for holder in (*type(controller).__mro__, controller)
        for name, value in vars(holder).items()
    }
    if isinstance(controller, torch.nn.Module):
        attributes = dict(controller.named_parameters()) | attributes
    for name, value in attributes.items():
        if _wants_training(value, _DEPTH):
            raise _refusal(f"{type(controller).__name__}.{name} holds")


def refuse_used_weights(controller: Any, tokens: int, width: int, device: torch.device) -> None:
    """One trial call finds those that `recalibrate` makes for itself, or takes from outside the controller."""
    states = torch.ones(1, tokens, width, device=device)
    highlighted = torch.arange(tokens, device=device)[None] % 2 == 0
    offered = {"strength": states[:, :1, 0], "relevance": states[..., 0]}
    with torch.enable_grad(), torch.random.fork_rng(devices=[]):
        if controller.recalibrated(states, highlighted, **offered).requires_grad:
            raise _refusal(f"{type(controller).__name__}.recalibrate uses")


def _wants_training(value: Any, depth: int) -> bool:
    if isinstance(value, torch.Tensor):
        return value.requires_grad
    if isinstance(value, torch.nn.Module):
        return any(parameter.requires_grad for parameter in value.parameters())
    if isinstance(value, dict):
        value = list(value.values())
    if not (depth and isinstance(value, list | tuple | set)):
        return False
    return any(_wants_training(item, depth - 1) for item in value)


def _refusal(what: str) -> InputError:
    return InputError(
        f"{what} a trainable parameter, but a controller's own parameters are neither trained nor saved. "
        "Use a constant, or freeze it with requires_grad_(False)."
    )
