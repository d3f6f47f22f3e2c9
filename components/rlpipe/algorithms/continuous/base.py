"""Exploring with a deterministic actor, and moving target networks."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.base import OffPolicyAlgorithm
from rlpipe.algorithms.continuous.network import Actor, Tower
from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import Spaces
from rlpipe.errors import RlpipeError
from rlpipe.networks.targets import polyak_update, tracked_tensors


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

    def follow(self, target: nn.Module, online: nn.Module) -> None:
        """Have `finish_update` move `target` towards `online`."""
        self._followers += tracked_tensors(target)
        self._leaders += tracked_tensors(online)

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        noise = self.shared.noise
        kept = np.float32(1 - noise.theta if noise.kind == "ou" else 0) * ~starts[:, None]
        draw = rng.standard_normal((len(starts), self.spaces.action_count), np.float32)
        self._noise = kept * self._noise + noise.sigma * draw
        unit = self.network(observations) + torch.from_numpy(self._noise).to(observations.device)
        actions = self.network.to_env(unit).cpu().numpy()
        if not np.isfinite(actions).all():  # The environment would get the blame.
            raise RlpipeError(f"training diverged: an action is not finite at step {env_steps:,}")
        return actions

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
        # A batch's own statistics would hide any shift that all its actions share.
        batch_norm = self.shared.network.norm == "batch"
        if batch_norm:
            critic.eval()
        loss = penalty - value(critic.rate(observations, actions)).mean()
        if batch_norm:
            critic.train()
        optimizer.zero_grad()
        loss.backward(inputs=[x for group in optimizer.param_groups for x in group["params"]])
        optimizer.step()
        return loss.detach()

    def finish_update(self) -> None:
        self.updates += 1
        if self.updates % self.shared.target_every_updates == 0:
            polyak_update(self._followers, self._leaders, self.shared.tau)

    def get_extra_state(self) -> dict[str, Any]:
        return {"updates": self.updates, "noise": self._noise}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.updates, self._noise = state["updates"], state["noise"]
