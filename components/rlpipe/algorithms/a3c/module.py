"""Advantage actor-critic (Mnih et al. 2016). The loop decides whether it is asynchronous."""

from collections.abc import Iterable, Mapping

import numpy as np

from rlpipe.algorithms.a3c.params import A3CParams
from rlpipe.algorithms.actor_critic.base import PolicyGradient
from rlpipe.algorithms.actor_critic.network import ActorCritic
from rlpipe.algorithms.base import Metrics
from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.losses.advantages import generalized_advantages
from rlpipe.replay.rollout import Rollout
from rlpipe.training.optimizers import Adam, RMSProp
from rlpipe.training.schedules import lr_factor


class A3C(PolicyGradient):
    def __init__(
        self,
        params: A3CParams,
        spaces: Spaces,
        network: ActorCritic,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        if params.optimizer == "adam":
            self.own_optimizers = [Adam(self.groups)]
        else:
            decay, epsilon = params.rmsprop_decay, params.rmsprop_epsilon
            self.own_optimizers = [RMSProp(self.groups, decay, epsilon)]

    def batches(self, rollout: Rollout, rng: np.random.Generator) -> Iterable[Rollout]:
        return [self.settled(rollout)]

    def update(self, batch: Rollout, env_steps: int) -> Metrics:
        return self._learn(batch, lr_factor(self.params.lr_decay, env_steps))

    @compilable
    def _learn(self, rollout: Rollout, factor: float) -> Metrics:
        params, ended = self.params, rollout.ended
        outputs, values = self.review(rollout.observation, rollout.memory, ended)
        estimates = values.detach()
        advantages = generalized_advantages(
            rollout.reward, estimates, ended, params.gamma, params.gae_lambda
        )
        log_probabilities, entropy = self.network.head.assess(outputs[:-1], rollout.action)
        gain = (log_probabilities * advantages).mean()
        errors = values[:-1] - (estimates[:-1] + advantages)
        return self.improve(gain, errors, entropy, factor, len(ended) if params.sum_steps else 1)
