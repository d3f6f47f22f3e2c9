"""Q-learning with normalised advantage functions (Gu et al. 2016)."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from rlpipe.algorithms.continuous.base import ContinuousAlgorithm
from rlpipe.algorithms.continuous.network import Actor, Tower
from rlpipe.algorithms.naf.params import NAFParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.quadratic import quadratic_advantage
from rlpipe.losses.td import bootstrap
from rlpipe.networks.targets import target_of
from rlpipe.replay.buffer import Batch
from rlpipe.transfer.layers import parameter_groups


class NAF(ContinuousAlgorithm):
    """Separate towers give the best action (the actor), the state's value and the curvature."""

    def __init__(
        self, params: NAFParams, spaces: Spaces, network: Actor, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        size = spaces.action_count
        self.value = Tower(params, spaces, 1).beside(network)
        self.curvature = Tower(params, spaces, size * (size + 1) // 2).beside(network)
        self.target_value = target_of(self.value)
        self.follow(self.target_value, self.value)
        towers = {"params": [*self.value.parameters(), *self.curvature.parameters()]}
        groups = [*parameter_groups(network, params.lr, lr_scales), towers]
        self.optimizer = torch.optim.Adam(groups, params.lr, fused=True)
        self.own_optimizers = [self.optimizer]

    def targets(self, batch: Batch, env_steps: int) -> Tensor:
        next_value = self.target_value(batch.next_observation).squeeze(1)
        return bootstrap(batch.reward, batch.discount, next_value)

    def update(
        self, batch: Batch, targets: Callable[[], Tensor], env_steps: int
    ) -> dict[str, Tensor]:
        states = batch.observation
        best, penalty = self.propose(states)
        offset = self.network.from_env(batch.action) - best
        q = self.value(states).squeeze(1) + quadratic_advantage(offset, self.curvature(states))
        errors = q - targets()
        loss = self.batch_loss(batch, errors.square(), errors)
        self.optimizer.zero_grad()
        (loss + penalty).backward()
        self.optimizer.step()
        self.finish_update()
        return {"loss": loss.detach(), "q": q.detach().mean()}
