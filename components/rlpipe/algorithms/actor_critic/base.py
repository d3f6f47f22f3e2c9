"""Acting, valuing and stepping for a stochastic policy with a state-value baseline."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlpipe.algorithms.actor_critic.network import ActorCritic
from rlpipe.algorithms.actor_critic.params import ActorCriticParams
from rlpipe.algorithms.base import Metrics, OnPolicyAlgorithm
from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.networks.tower import Tower
from rlpipe.replay.rollout import Rollout
from rlpipe.training.optimizers import descend
from rlpipe.training.schedules import lr_factor
from rlpipe.transfer.layers import parameter_groups


class PolicyGradient(OnPolicyAlgorithm):
    """A subclass makes its one optimiser from `groups`."""

    network: ActorCritic
    reward_moments: Tensor

    def __init__(
        self,
        params: ActorCriticParams,
        spaces: Spaces,
        network: ActorCritic,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.shared = params
        self.groups: list[dict[str, Any]] = parameter_groups(network, params.lr, lr_scales)
        self.critic = None
        if not params.shared_value:
            self.critic = Tower(spaces, params.network, 1).beside(network)
            self.groups += parameter_groups(self.critic, params.lr, {})
        # The mean squared reward, and the number of rollouts behind it.
        self.register_buffer("reward_moments", network.input.offset.new_zeros(2))

    def schedules(self, env_steps: int) -> dict[str, float]:
        return {"lr": self.shared.lr * lr_factor(self.shared.lr_decay, env_steps)}

    @compilable
    def decide(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = self.network.unroll(observations, memory)
        return self.network.head.choose(outputs, sample=True), memory

    def review(self, observations: Tensor, memory: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs and the values, for observations of [time, environment, ...]."""
        flat, shape = observations.flatten(0, 1), observations.shape[:2]
        outputs = self.network.unroll(flat, memory, ended)[0]
        values = (outputs if self.critic is None else self.critic(flat))[:, -1]
        return outputs.view(*shape, -1), values.view(shape)

    @torch.no_grad()
    def settled(self, rollout: Rollout) -> Rollout:
        """With scaled rewards, which include the value of what a time limit cut off."""
        params, rewards = self.shared, rollout.reward
        if params.scale_rewards:
            square, count = self.reward_moments
            square.lerp_(rewards.square().mean(), 1 / count.add_(1))
            # A discounted sum of independent rewards then has a spread near 1.
            rewards = rewards * (max(1 - params.gamma, 1e-3) / (square + 1e-30)).sqrt()
        if cuts := rollout.cuts:
            values = self.review(cuts.observation[None], cuts.memory, rollout.ended[:0])[1][0]
            rewards = rewards.index_put((cuts.time, cuts.env), params.gamma * values, True)
        return rollout._replace(reward=rewards, cuts=None)

    def improve(
        self, gain: Tensor, errors: Tensor, entropy: Tensor, factor: float, weight: int = 1
    ) -> Metrics:
        """One step up the policy's `gain` and `entropy`, and down the values' squared `errors`."""
        params, value_loss = self.shared, errors.square().mean()
        loss = params.value_weight * value_loss - gain - params.entropy_weight * entropy
        return {
            "loss": descend(self.own_optimizers[0], weight * loss, factor, params.max_grad_norm),
            "value_loss": value_loss.detach(),
            "entropy": entropy.detach(),
        }
