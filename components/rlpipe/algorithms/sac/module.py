"""Soft actor-critic with a learnt temperature (Haarnoja et al. 2018)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.base import Metrics, OffPolicyAlgorithm
from rlpipe.algorithms.sac.network import SquashedActor
from rlpipe.algorithms.sac.params import SACParams
from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.losses.td import bootstrap
from rlpipe.networks.targets import polyak_update, target_of, tracked_tensors
from rlpipe.networks.tower import Tower
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import Adam, descend
from rlpipe.transfer.layers import parameter_groups


class SAC(OffPolicyAlgorithm):
    network: SquashedActor

    def __init__(
        self,
        params: SACParams,
        spaces: Spaces,
        network: SquashedActor,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.critics: Any = nn.ModuleList(
            Tower(spaces, params.network, 1, spaces.action_count).beside(network) for _ in range(2)
        )
        self.target_critics = target_of(self.critics)
        self._pairs = tracked_tensors(self.target_critics), tracked_tensors(self.critics)
        start = network.input.offset.new_full((1,), math.log(params.temperature))
        self.log_temperature = nn.Parameter(start, params.learn_temperature)
        groups = parameter_groups(network, params.lr, lr_scales)
        if params.learn_temperature:
            groups.append({"params": [self.log_temperature]})
        self.actor_optimizer = Adam(groups, params.lr)
        self.critic_optimizer = Adam(self.critics.parameters(), params.lr)
        self.own_optimizers = [self.critic_optimizer, self.actor_optimizer]

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self._draw(observations).cpu().numpy()

    @compilable
    def _draw(self, observations: Tensor) -> Tensor:
        return self.network.to_env(self.network.draw(observations)[0])

    def _soft_values(self, critics: Any, states: Tensor) -> tuple[Tensor, Tensor]:
        """The lower critic's value of a fresh action with its entropy bonus, and that entropy."""
        actions, log_density = self.network.draw(states)
        value = torch.minimum(*(critic.judge(states, actions) for critic in critics)).squeeze(1)
        return value - self.log_temperature.detach().exp() * log_density, -log_density.detach()

    def update(self, batch: Batch, env_steps: int) -> Metrics:
        return self._learn(batch)

    @compilable
    def _learn(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            later = self._soft_values(self.target_critics, batch.next_observation)[0]
        states, actions = batch.observation, self.network.from_env(batch.action)
        q = torch.cat([critic.rate(states, actions) for critic in self.critics], 1)
        errors = q - bootstrap(batch.reward, batch.discount, later)[:, None]
        loss = descend(self.critic_optimizer, batch.mean(errors.square().sum(1)))

        values, entropies = self._soft_values(self.critics, states)
        actor_loss, entropy = -values.mean(), entropies.mean()
        surplus = entropy - self.params.target_entropy * self.spaces.action_count
        descend(self.actor_optimizer, actor_loss + self.log_temperature[0] * surplus)
        polyak_update(*self._pairs, self.params.tau)
        return {
            "loss": loss,
            "actor_loss": actor_loss.detach(),
            "q": q.detach().mean(),
            "entropy": entropy,
            "temperature": self.log_temperature.detach()[0].exp(),
            "errors": errors.detach()[:, 0],
        }
