"""Deep Q-learning (Mnih et al. 2015)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from rlpipe.algorithms.base import Metrics, OffPolicyAlgorithm
from rlpipe.algorithms.dqn.exploration import Explorer
from rlpipe.algorithms.dqn.network import QNetwork
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.compiler import Scalar, compilable
from rlpipe.envs.params import Spaces
from rlpipe.losses.categorical import project
from rlpipe.losses.td import bootstrap, squash, unsquash
from rlpipe.networks.targets import polyak_update, target_of, tracked_tensors
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import Adam, AdamW, RMSProp, descend
from rlpipe.training.schedules import linear, lr_factor, piecewise
from rlpipe.transfer.layers import parameter_groups


def make_optimizer(params: DQNParams, groups: list[dict[str, Any]]) -> Optimizer:
    epsilon, weight_decay = params.optimizer_epsilon, params.weight_decay
    if params.optimizer == "adam":
        return Adam(groups, epsilon=epsilon, weight_decay=weight_decay)
    if params.optimizer == "adamw":
        return AdamW(groups, epsilon, weight_decay)
    centred = params.optimizer == "graves"
    return RMSProp(groups, params.rmsprop_decay, epsilon, params.momentum, weight_decay, centred)


def _at(outputs: Tensor, actions: Tensor) -> Tensor:
    """Each row's value, or logits, for its action."""
    index = actions.view(-1, *[1] * (outputs.dim() - 1)).expand(-1, 1, *outputs.shape[2:])
    return outputs.gather(1, index).squeeze(1)


class DQN(OffPolicyAlgorithm):
    network: QNetwork

    def __init__(
        self, params: DQNParams, spaces: Spaces, network: QNetwork, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.params = params
        self.target = target_of(network)
        self.target_period = 0  # Which multiple of `target_every` the target network dates from.
        self._tracked = tracked_tensors(self.target), tracked_tensors(network)
        self.optimizer = make_optimizer(params, parameter_groups(network, params.lr, lr_scales))
        self.own_optimizers = [self.optimizer]
        actions = range(spaces.action_start, spaces.action_start + spaces.action_count)
        self._explorer = Explorer(actions, params.epsilon_hold)

    def epsilon(self, env_steps: int) -> float:
        params = self.params
        return linear(
            env_steps, (0, params.epsilon_start), (params.epsilon_steps, params.epsilon_end)
        )

    def _lr_factor(self, env_steps: int) -> Scalar:
        params = self.params
        level = piecewise(env_steps, params.lr, params.lr_schedule) / params.lr
        return Scalar(level * lr_factor(params.lr_decay, env_steps))

    def schedules(self, env_steps: int) -> dict[str, float]:
        lr = self.params.lr * self._lr_factor(env_steps)
        return {"epsilon": self.epsilon(env_steps), "lr": lr}

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        greedy = self._greedy(observations).cpu().numpy()
        return self._explorer.choose(greedy, starts, self.epsilon(env_steps), rng)

    @compilable
    def _greedy(self, observations: Tensor) -> Tensor:
        return self.network.act(observations)

    def prepare(self, batch: Batch, env_steps: int) -> Tensor:
        if (period := env_steps // self.params.target_every) > self.target_period:
            polyak_update(*self._tracked, self.params.tau)
            self.target_period = period
        return self._targets(batch)

    @compilable
    def _targets(self, batch: Batch) -> Tensor:
        """Per row: the greedy next action, its target value, and the target value or distribution
        of the action taken.
        """
        network, states = self.network, batch.next_observation
        outputs = self.target(states)
        # Choosing with the online network is double Q-learning (van Hasselt et al. 2016).
        greedy = network.values(network(states) if self.params.double else outputs).argmax(1)
        ahead, reward, discount = _at(outputs, greedy), batch.reward, batch.discount
        if network.atoms is not None:
            positions = bootstrap(reward[:, None], discount[:, None], network.atoms)
            target = project(positions, ahead.softmax(1), network.atoms)
        elif self.params.transformed_bellman:
            target = squash(bootstrap(reward, discount, unsquash(ahead)))
        else:
            target = bootstrap(reward, discount, ahead)
        return torch.column_stack([greedy.float(), network.values(ahead), target])

    def update(self, batch: Batch, env_steps: int) -> Metrics:
        head_only = env_steps < self.params.head_only_steps
        return self._learn(batch, self.prepared, self._lr_factor(env_steps), head_only)

    def _huber(self, values: Tensor, targets: Tensor) -> Tensor:
        return F.huber_loss(values, targets, reduction="none", delta=self.params.huber_threshold)

    @compilable
    def _learn(
        self, batch: Batch, targets: Callable[[], Tensor], factor: float, head_only: bool
    ) -> Metrics:
        params, network, states = self.params, self.network, batch.observation
        if params.consistency_weight:
            outputs, next_outputs = network(torch.cat([states, batch.next_observation])).chunk(2)
        else:
            outputs = network(states)
        taken, prepared = _at(outputs, batch.action), targets()
        if params.distributional:
            losses = F.cross_entropy(taken, prepared[:, 2:], reduction="none")
            errors = losses.detach()
        else:
            goal = prepared[:, 2]
            if params.action_gap:  # Bounded, as in Munchausen DQN (Vieillard et al. 2020).
                goal = goal + params.action_gap * (taken - outputs.amax(1)).detach().clamp(min=-1)
            losses, errors = self._huber(taken, goal), taken.detach() - goal
        if params.consistency_weight:
            ahead = network.values(_at(next_outputs, prepared[:, 0].long()))
            drift = self._huber(ahead, prepared[:, 1]) * (batch.discount > 0)
            losses = losses + params.consistency_weight * drift
        only = [*network.children()][-1].parameters() if head_only else None
        loss = descend(self.optimizer, batch.mean(losses), factor, params.max_grad_norm, only)
        return {"loss": loss, "q": network.values(taken.detach()).mean(), "errors": errors}

    def get_extra_state(self) -> dict[str, Any]:
        return {"target_period": self.target_period, "held": self._explorer.held}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.target_period, self._explorer.held = state["target_period"], state["held"]
