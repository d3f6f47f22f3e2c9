"""DDPG (Lillicrap et al. 2016), with the changes of TD3 (Fujimoto et al. 2018) as settings."""

from collections.abc import Callable, Mapping
from functools import reduce

import torch
from torch import Tensor, nn

from rlpipe.algorithms.continuous.base import ContinuousAlgorithm
from rlpipe.algorithms.continuous.network import Actor, Tower
from rlpipe.algorithms.ddpg.params import DDPGParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.td import bootstrap
from rlpipe.networks.targets import target_of
from rlpipe.replay.buffer import Batch
from rlpipe.transfer.layers import parameter_groups


class DDPG(ContinuousAlgorithm):
    def __init__(
        self, params: DDPGParams, spaces: Spaces, network: Actor, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.critics = [
            Tower(params, spaces, 1, spaces.action_count).beside(network)
            for _ in range(1 + params.twin_critics)
        ]
        self.target_actor = target_of(network)
        self.target_critics = [target_of(critic) for critic in self.critics]
        self.online, self.target = nn.ModuleList(self.critics), nn.ModuleList(self.target_critics)
        self.follow(self.target_actor, network)
        self.follow(self.target, self.online)
        groups = parameter_groups(network, params.actor_lr, lr_scales)
        self.actor_optimizer = torch.optim.Adam(groups, fused=True)
        self.critic_optimizer = torch.optim.Adam(
            self.online.parameters(), params.critic_lr, fused=True
        )
        self.own_optimizers = [self.critic_optimizer, self.actor_optimizer]
        self._noise_seed = int(torch.randint(2**31, ()))
        self._generator = torch.Generator(network.low.device if network.low.is_cuda else "cpu")

    def _smoothed(self, actions: Tensor) -> Tensor:
        # Seeded by the update's number, so that there is no state to save.
        self._generator.manual_seed(self._noise_seed + self.updates)
        noise = torch.empty_like(actions).normal_(
            0, self.params.target_noise, generator=self._generator
        )
        limit = self.params.target_noise_clip
        return (actions + noise.clamp_(-limit, limit)).clamp_(-1, 1)

    def targets(self, batch: Batch, env_steps: int) -> Tensor:
        actions = self.target_actor(batch.next_observation)
        if self.params.target_noise:
            actions = self._smoothed(actions)
        values = (critic.rate(batch.next_observation, actions) for critic in self.target_critics)
        return bootstrap(batch.reward, batch.discount, reduce(torch.minimum, values).squeeze(1))

    def update(
        self, batch: Batch, targets: Callable[[], Tensor], env_steps: int
    ) -> dict[str, Tensor]:
        states, actions = batch.observation, self.network.from_env(batch.action)
        q = torch.cat([critic.rate(states, actions) for critic in self.critics], 1)
        errors = q - targets()[:, None]
        loss = self.batch_loss(batch, errors.square().sum(1), errors[:, 0])
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()
        metrics = {"loss": loss.detach(), "q": q.detach().mean()}
        if self.updates % self.params.actor_every_updates == 0:
            metrics["actor_loss"] = self.climb(states, self.critics[0], self.actor_optimizer)
        self.finish_update()
        return metrics
