"""Optimisers whose statistics exist from the start, so that worker processes can share them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


class RMSProp(Optimizer):
    """RMSProp as in TensorFlow 1, which A3C's settings assume. Unlike in PyTorch's, epsilon is
    inside the root and the mean square starts at 1.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], decay: float, epsilon: float) -> None:
        super().__init__(groups, {"decay": decay, "epsilon": epsilon})
        for weight in _weights(self):
            self.state[weight]["square"] = torch.ones_like(weight)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (x for x in group["params"] if x.grad is not None):
                square = self.state[weight]["square"]
                square.lerp_(weight.grad.square(), 1 - group["decay"])
                weight.addcmul_(weight.grad, (square + group["epsilon"]).rsqrt_() * -group["lr"])


def adam(weights: Iterable[Any], lr: float = 1e-3, epsilon: float = 1e-8) -> Optimizer:
    """Fused Adam. `lr` is for weights whose group has none."""
    optimizer = torch.optim.Adam(weights, lr, eps=epsilon, fused=True)
    for weight in _weights(optimizer):
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": weight.new_zeros(()), **moments}
    return optimizer


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def descend(
    optimizer: Optimizer,
    loss: Tensor,
    lr_factor: float | None = None,
    max_norm: float | None = None,
) -> Tensor:
    """One step down `loss`, which is returned detached. Only these weights get gradients.

    `lr_factor` multiplies each group's `initial_lr`.
    """
    weights = _weights(optimizer)
    for weight in weights:
        weight.grad = None
    loss.backward(inputs=weights)
    if max_norm:
        torch.nn.utils.clip_grad_norm_(weights, max_norm)
    if lr_factor is not None:
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * lr_factor
    optimizer.step()
    return loss.detach()
