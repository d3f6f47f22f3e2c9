"""Target networks."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


def target_of(online: M) -> M:
    """A copy that starts equal and needs no gradients."""
    return copy.deepcopy(online).requires_grad_(False)


def tracked_tensors(network: nn.Module) -> list[Tensor]:
    """Weights, with normalisation parameters and running statistics."""
    statistics = (x for name, x in network.named_buffers() if ".running_" in name)
    return [*network.parameters(), *statistics]


@torch.no_grad()
def polyak_update(targets: list[Tensor], online: list[Tensor], tau: float) -> None:
    """Equal tensors stay equal to the bit, and a `tau` of 1 is an exact copy."""
    torch._foreach_lerp_(targets, online, tau)
