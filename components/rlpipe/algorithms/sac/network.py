"""A Gaussian policy squashed by a tanh."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rlpipe.algorithms.sac.params import SACParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.tower import Tower


class SquashedActor(Tower):
    """The head gives the means, then the logarithms of the standard deviations."""

    def __init__(self, params: SACParams, spaces: Spaces) -> None:
        super().__init__(spaces, params.network, 2 * spaces.action_count)

    def draw(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Actions in [-1, 1] that gradients pass through, and their log-densities."""
        means, log_std = self(observations).chunk(2, 1)
        log_std, noise = log_std.clamp(-10, 2), torch.randn_like(means)
        raw = means.addcmul(noise, log_std.exp())
        log_slope = 2 * (math.log(2) - raw - F.softplus(-2 * raw))  # Of the tanh, without overflow.
        log_density = -(noise.square() + math.log(2 * math.pi)) / 2 - log_std - log_slope
        return raw.tanh(), log_density.sum(1)

    def act(self, observations: Tensor) -> Tensor:
        return self.to_env(self(observations).chunk(2, 1)[0].tanh())

    def step(self, observations: Tensor, memory: Tensor, sample: bool) -> tuple[Tensor, Tensor]:
        return self.to_env(self.draw(observations)[0]) if sample else self.act(observations), memory
