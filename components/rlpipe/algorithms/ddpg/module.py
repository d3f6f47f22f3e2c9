"""DDPG (Lillicrap et al. 2016), with the changes of TD3 (Fujimoto et al. 2018) as settings."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from rlpipe.algorithms.base import Metrics
from rlpipe.algorithms.continuous.base import ContinuousAlgorithm
from rlpipe.algorithms.continuous.network import Actor
from rlpipe.algorithms.ddpg.params import DDPGParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.td import bootstrap
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import Adam, descend
from rlpipe.transfer.layers import parameter_groups


class DDPG(ContinuousAlgorithm):
    def __init__(
        self, params: DDPGParams, spaces: Spaces, network: Actor, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        towers = [self.tower(1, spaces.action_count) for _ in range(1 + params.twin_critics)]
        self.critics: Any = nn.ModuleList(towers)
        self.target_actor = self.follower(network)
        self.target_critics: Any = self.follower(self.critics)
        self.actor_optimizer = Adam(parameter_groups(network, params.actor_lr, lr_scales))
        self.critic_optimizer = Adam(self.critics.parameters(), params.critic_lr)
        self.own_optimizers = [self.critic_optimizer, self.actor_optimizer]

    def _smoothed(self, actions: Tensor) -> Tensor:
        noise = self.params.target_noise * torch.randn_like(actions)
        limit = self.params.target_noise_clip
        return (actions + noise.clamp_(-limit, limit)).clamp_(-1, 1)

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        actions = self.target_actor(batch.next_observation)
        if self.params.target_noise:
            actions = self._smoothed(actions)
        values = (critic.rate(batch.next_observation, actions) for critic in self.target_critics)
        return bootstrap(batch.reward, batch.discount, reduce(torch.minimum, values).squeeze(1))

    def actor_is_due(self) -> bool:
        return self.updates % self.params.actor_every_updates == 0

    def learn(self, batch: Batch, with_actor: bool) -> Metrics:
        targets = self.targets(batch)
        states, actions = batch.observation, self.network.from_env(batch.action)
        q = torch.cat([critic.rate(states, actions) for critic in self.critics], 1)
        errors = q - targets[:, None]
        loss = descend(self.critic_optimizer, batch.mean(errors.square().sum(1)))
        metrics = {"loss": loss, "q": q.detach().mean(), "errors": errors.detach()[:, 0]}
        if with_actor:
            metrics["actor_loss"] = self.climb(states, self.critics[0], self.actor_optimizer)
        return metrics
