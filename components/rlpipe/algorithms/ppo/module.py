"""Proximal policy optimisation with the clipped objective (Schulman et al. 2017)."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlpipe.algorithms.actor_critic.base import PolicyGradient
from rlpipe.algorithms.actor_critic.network import ActorCritic
from rlpipe.algorithms.base import Metrics
from rlpipe.algorithms.ppo.params import PPOParams
from rlpipe.compiler import compilable
from rlpipe.devices import to_device
from rlpipe.envs.params import Spaces
from rlpipe.losses.advantages import generalized_advantages
from rlpipe.replay.rollout import Rollout
from rlpipe.training.optimizers import Adam
from rlpipe.training.schedules import lr_factor


class Sequences(NamedTuple):
    """[time, sequence, ...]. Without an LSTM, each step is a sequence of its own."""

    observation: Tensor
    action: Tensor
    ended: Tensor
    log_probability: Tensor
    advantage: Tensor
    value_target: Tensor
    memory: Tensor
    """[1, sequence, size]"""


class PPO(PolicyGradient):
    def __init__(
        self,
        params: PPOParams,
        spaces: Spaces,
        network: ActorCritic,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.own_optimizers = [Adam(self.groups, epsilon=1e-5)]

    @torch.no_grad()
    def _sequences(self, rollout: Rollout) -> Sequences:
        params, ended = self.params, rollout.ended
        outputs, values = self.review(rollout.observation, rollout.memory, ended)
        advantages = generalized_advantages(
            rollout.reward, values, ended, params.gamma, params.gae_lambda
        )
        columns = (
            rollout.observation[:-1],
            rollout.action,
            ended,
            self.network.head.assess(outputs[:-1], rollout.action)[0],
            (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8),
            values[:-1] + advantages,
        )
        if params.lstm:
            return Sequences(*columns, rollout.memory[None])
        steps = [column.flatten(0, 1)[None] for column in columns]
        return Sequences._make([*steps, values.new_empty(1, ended.numel(), 0)])

    def batches(
        self, rollout: Rollout, rng: np.random.Generator
    ) -> Iterator[tuple[Sequences, Tensor]]:
        sequences = self._sequences(self.settled(rollout))
        length, count = sequences.ended.shape
        parts = -(-count // (self.params.batch_size // length))
        for _ in range(self.params.epochs):
            order = to_device(rng.permutation(count), rollout.reward.device)
            yield from ((sequences, chosen) for chosen in order.tensor_split(parts))

    def update(self, batch: tuple[Sequences, Tensor], env_steps: int) -> Metrics:
        return self._learn(*batch, lr_factor(self.params.lr_decay, env_steps))

    @compilable
    def _learn(self, sequences: Sequences, chosen: Tensor, factor: float) -> Metrics:
        batch, clip = Sequences(*(x.index_select(1, chosen) for x in sequences)), self.params.clip
        outputs, values = self.review(batch.observation, batch.memory[0], batch.ended)
        log_probabilities, entropy = self.network.head.assess(outputs, batch.action)
        change = log_probabilities - batch.log_probability
        ratio = change.exp()
        clipped = ratio.clamp(1 - clip, 1 + clip)
        gain = torch.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
        return self.improve(gain, values - batch.value_target, entropy, factor) | {
            "kl": (ratio - 1 - change).detach().mean(),
            "clipped": (ratio != clipped).float().mean(),
        }
