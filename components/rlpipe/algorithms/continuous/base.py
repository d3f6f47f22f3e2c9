"""Exploring with a deterministic actor, and moving target networks."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.base import Metrics, OffPolicyAlgorithm
from rlpipe.algorithms.continuous.network import Actor
from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.compiler import compilable
from rlpipe.devices import to_device
from rlpipe.envs.params import Spaces
from rlpipe.networks.targets import polyak_update, target_of, tracked_tensors
from rlpipe.networks.tower import Tower
from rlpipe.replay.buffer import Batch
from rlpipe.training.optimizers import descend

M = TypeVar("M", bound=nn.Module)


class ContinuousAlgorithm(OffPolicyAlgorithm):
    network: Actor

    def __init__(
        self,
        params: ContinuousParams,
        spaces: Spaces,
        network: Actor,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__(params, spaces, network, lr_scales)
        self.shared = params
        self.updates = 0
        self._noise = np.zeros((1, spaces.action_count), np.float32)
        self._followers: list[Tensor] = []
        self._leaders: list[Tensor] = []

    def tower(self, outputs: int, joined: int = 0) -> Tower:
        params = self.shared
        tower = Tower(self.spaces, params.network, outputs, joined, params.head_init)
        return tower.beside(self.network)

    def follower(self, online: M) -> M:
        """A target network that `update` moves towards `online`."""
        target = target_of(online)
        self._followers += tracked_tensors(target)
        self._leaders += tracked_tensors(online)
        return target

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        noise = self.shared.noise
        draw = noise.sigma * rng.standard_normal((len(starts), self._noise.shape[1]), np.float32)
        if noise.kind == "ou":
            draw += np.float32(1 - noise.theta) * ~starts[:, None] * self._noise
        self._noise = draw
        offsets = to_device(draw, observations.device)
        return self._noisy_actions(observations, offsets).cpu().numpy()

    @compilable
    def _noisy_actions(self, observations: Tensor, noise: Tensor) -> Tensor:
        return self.network.to_env(self.network(observations) + noise)

    def propose(self, observations: Tensor) -> tuple[Tensor, Tensor | float]:
        """The actor's actions, and the saturation penalty to add to its loss."""
        raw, weight = self.network.unsquashed(observations), self.shared.saturation_penalty
        return raw.tanh(), weight and weight * raw.square().mean()

    def climb(
        self,
        observations: Tensor,
        critic: Tower,
        optimizer: torch.optim.Optimizer,
        value: Callable[[Tensor], Tensor] = lambda outputs: outputs,
    ) -> Tensor:
        """One step of the actor up the `value` of the critic's outputs."""
        actions, penalty = self.propose(observations)
        return descend(optimizer, penalty - value(critic.judge(observations, actions)).mean())

    def actor_is_due(self) -> bool:
        return True

    def learn(self, batch: Batch, with_actor: bool) -> Metrics:
        """An update, less the move of the target networks. It must be `compilable`."""
        raise NotImplementedError

    def update(self, batch: Batch, env_steps: int) -> Metrics:
        with_actor = self.actor_is_due()
        self.updates += 1
        return self._step(batch, with_actor, self.updates % self.shared.target_every_updates == 0)

    @compilable
    def _step(self, batch: Batch, with_actor: bool, with_targets: bool) -> Metrics:
        metrics = self.learn(batch, with_actor)
        if with_targets:
            polyak_update(self._followers, self._leaders, self.shared.tau)
        return metrics

    def get_extra_state(self) -> dict[str, Any]:
        return {"updates": self.updates, "noise": self._noise}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.updates, self._noise = state["updates"], state["noise"]
