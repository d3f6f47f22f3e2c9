"""D4PG (Barth-Maron et al. 2018)."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from rlpipe.algorithms.base import Metrics
from rlpipe.algorithms.continuous.base import ContinuousAlgorithm
from rlpipe.algorithms.continuous.network import Actor
from rlpipe.algorithms.d4pg.params import D4PGParams
from rlpipe.envs.params import Spaces
from rlpipe.losses.categorical import make_atoms, project
from rlpipe.losses.td import bootstrap
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import Adam, descend
from rlpipe.transfer.layers import parameter_groups


class D4PG(ContinuousAlgorithm):
    def __init__(
        self, params: D4PGParams, spaces: Spaces, network: Actor, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.atoms, self.ranks = (x.to(network.low.device) for x in make_atoms(params))
        self.critic = self.tower(params.atoms, spaces.action_count)
        self.target_actor, self.target_critic = self.follower(network), self.follower(self.critic)
        self.actor_optimizer = Adam(parameter_groups(network, params.actor_lr, lr_scales))
        self.critic_optimizer = Adam(self.critic.parameters(), params.critic_lr)
        self.own_optimizers = [self.critic_optimizer, self.actor_optimizer]

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        states = batch.next_observation
        probabilities = self.target_critic.rate(states, self.target_actor(states)).softmax(1)
        positions = bootstrap(batch.reward[:, None], batch.discount[:, None], self.atoms)
        return project(positions, probabilities, self.atoms)

    def learn(self, batch: Batch, with_actor: bool) -> Metrics:
        states, target = batch.observation, self.targets(batch)
        logits = self.critic.rate(states, self.network.from_env(batch.action))
        losses = F.cross_entropy(logits, target, reduction="none")
        loss = descend(self.critic_optimizer, batch.mean(losses))
        # Ranks are the atoms themselves if those are linear. Otherwise they keep a trace of
        # probability on a huge atom from steering the actor.
        actor_loss = self.climb(
            states, self.critic, self.actor_optimizer, lambda x: x.softmax(1) @ self.ranks
        )
        mean = target.mean(0)
        return {
            "loss": loss,
            "actor_loss": actor_loss,
            "q": mean @ self.atoms,
            "edge_mass": mean[0] + mean[-1],
            "errors": losses.detach(),
        }
