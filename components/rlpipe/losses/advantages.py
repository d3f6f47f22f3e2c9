"""Advantages over a rollout."""

import torch
from torch import Tensor


def generalized_advantages(
    rewards: Tensor, values: Tensor, ended: Tensor, gamma: float, trace: float
) -> Tensor:
    """GAE (Schulman et al. 2016) with lambda `trace`; all are [time, environment].

    `values` has one more row, for where the rollout stops. Nothing flows back across `ended`.
    """
    discounts = gamma * ~ended
    errors = rewards.addcmul(discounts, values[1:]) - values[:-1]
    advantages, decays = list(errors), list(discounts * trace)
    for time in reversed(range(len(advantages) - 1)):
        advantages[time] = advantages[time].addcmul(decays[time], advantages[time + 1])
    return torch.stack(advantages)
