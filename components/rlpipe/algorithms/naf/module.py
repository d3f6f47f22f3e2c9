"""Q-learning with normalised advantage functions (Gu et al. 2016)."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlpipe.algorithms.base import Metrics
from rlpipe.algorithms.continuous.base import ContinuousAlgorithm
from rlpipe.algorithms.continuous.network import Actor
from rlpipe.algorithms.naf.params import NAFParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.quadratic import quadratic_advantage
from rlpipe.losses.td import bootstrap
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import Adam, descend
from rlpipe.transfer.layers import parameter_groups


class NAF(ContinuousAlgorithm):
    """Separate towers give the best action (the actor), the state's value and the curvature."""

    def __init__(
        self, params: NAFParams, spaces: Spaces, network: Actor, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        size = spaces.action_count
        self.value, self.curvature = self.tower(1), self.tower(size * (size + 1) // 2)
        self.target_value = self.follower(self.value)
        towers = {"params": [*self.value.parameters(), *self.curvature.parameters()]}
        groups = [*parameter_groups(network, params.lr, lr_scales), towers]
        self.optimizer = Adam(groups, params.lr)
        self.own_optimizers = [self.optimizer]

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        next_value = self.target_value(batch.next_observation).squeeze(1)
        return bootstrap(batch.reward, batch.discount, next_value)

    def learn(self, batch: Batch, with_actor: bool) -> Metrics:
        states = batch.observation
        best, penalty = self.propose(states)
        offset = self.network.from_env(batch.action) - best
        q = self.value(states).squeeze(1) + quadratic_advantage(offset, self.curvature(states))
        errors = q - self.targets(batch)
        loss = batch.mean(errors.square())
        descend(self.optimizer, loss + penalty)
        return {"loss": loss.detach(), "q": q.detach().mean(), "errors": errors.detach()}
