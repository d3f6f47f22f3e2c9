"""Optimisers whose statistics exist from the start, so that worker processes can share them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adam import adam

_PLAIN_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


def _decayed(group: dict[str, Any]) -> list[Tensor]:
    """The group's weights that have a gradient, after their decay.

    As in TensorFlow 1, `weight_decay` is the share of a weight that an update removes, whatever the
    learning rate. A transfer's `lr_scale` slows it too.
    """
    weights = [x for x in group["params"] if x.grad is not None]
    if weights and group["weight_decay"]:
        share = group["weight_decay"] * group.get("lr_scale", 1)
        torch._foreach_sub_(weights, weights, alpha=share)
    return weights


class _Plain(Optimizer):
    """Moves each weight against its `change`."""

    def change(self, gradient: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in _decayed(group):
                assert weight.grad is not None
                weight.sub_(self.change(weight.grad, self.state[weight], group))


class RMSProp(_Plain):
    """RMSProp as in TensorFlow 1. Unlike in PyTorch's, epsilon is inside the root, the mean square
    starts at 1, and momentum sums steps that the learning rate has already scaled.

    `centred` divides by the gradient's spread, with both moments starting at 0 (Graves 2013).
    """

    def __init__(
        self,
        groups: Iterable[dict[str, Any]],
        decay: float,
        epsilon: float,
        momentum: float = 0,
        weight_decay: float = 0,
        centred: bool = False,
    ) -> None:
        settings = {"decay": decay, "epsilon": epsilon, "momentum": momentum}
        super().__init__(groups, settings | {"weight_decay": weight_decay})
        starts = {"square": 0, "mean": 0} if centred else {"square": 1}
        starts |= {"velocity": 0} if momentum else {}
        for weight in _weights(self):
            self.state[weight] = {name: torch.full_like(weight, x) for name, x in starts.items()}

    def change(self, gradient: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> Tensor:
        square = state["square"].lerp_(gradient.square(), 1 - group["decay"])
        if "mean" in state:
            mean = state["mean"].lerp_(gradient, 1 - group["decay"])
            square = (square - mean.square()).clamp_(min=0)  # Rounding can make it negative.
        change = (square + group["epsilon"]).rsqrt_().mul_(gradient).mul_(group["lr"])
        if "velocity" in state:
            return state["velocity"].mul_(group["momentum"]).add_(change)
        return change


class AdamW(_Plain):
    """AdamW as in TensorFlow 1, which adds epsilon before it corrects the moments' bias."""

    def __init__(
        self, groups: Iterable[dict[str, Any]], epsilon: float, weight_decay: float
    ) -> None:
        super().__init__(groups, {"epsilon": epsilon, "weight_decay": weight_decay})
        _start_moments(self)

    def change(self, gradient: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> Tensor:
        count = state["step"].add_(1)
        mean = state["exp_avg"].lerp_(gradient, 1 - 0.9)
        square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - 0.999)
        rate = group["lr"] * (1 - 0.999**count).sqrt() / (1 - 0.9**count)
        return rate * mean / square.sqrt().add_(group["epsilon"])


class Adam(Optimizer):
    """PyTorch's fused Adam, less the checks that cost a small network more than the step does."""

    def __init__(
        self,
        weights: Iterable[Any],
        lr: float = 1e-3,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        """`lr` is for weights whose group has none."""
        super().__init__(weights, {"lr": lr, "eps": epsilon, "weight_decay": weight_decay})
        _start_moments(self)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if weights := _decayed(group):
                means, squares, steps = (
                    [self.state[x][key] for x in weights]
                    for key in ("exp_avg", "exp_avg_sq", "step")
                )
                tensors: Any = weights, [x.grad for x in weights], means, squares, [], steps
                adam(*tensors, lr=group["lr"], eps=group["eps"], **_PLAIN_ADAM)


def _start_moments(optimizer: Optimizer) -> None:
    for weight in _weights(optimizer):
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": weight.new_zeros(()), **moments}


def _weights(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


FLUSH_EVERY = 128  # Updates. Adam's mean takes 175 to fall from the bound below to a denormal.


def flush_faded(optimizer: Optimizer) -> None:
    """Zero the statistics of weights that have long had no gradient, such as a dead unit's.

    They move no weight, and as denormal numbers they would slow every update on Intel processors.
    """
    for state in optimizer.state.values():
        for value in filter(torch.is_tensor, state.values()):
            if value.is_cpu and value.is_floating_point():
                value.masked_fill_(value.abs() < 1e-30, 0)


def descend(
    optimizer: Optimizer,
    loss: Tensor,
    lr_factor: float | None = None,
    max_norm: float | None = None,
    only: Iterable[Tensor] | None = None,
) -> Tensor:
    """One step down `loss`, which is returned detached. The optimiser's weights get gradients, or
    `only` those of them, and no others.

    `lr_factor` multiplies each group's `initial_lr`.
    """
    weights = _weights(optimizer)
    for weight in weights:
        weight.grad = None
    loss.backward(inputs=weights if only is None else list(only))
    if max_norm:
        torch.nn.utils.clip_grad_norm_(weights, max_norm)
    if lr_factor is not None:
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * lr_factor
    optimizer.step()
    return loss.detach()
