"""The latest steps of the current policy."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlpipe.envs.stream import Step


class Cuts(NamedTuple):
    """The episodes that a time limit ended; the first axis of every tensor counts them."""

    time: Tensor
    env: Tensor
    observation: Tensor
    """The true final observation, to bootstrap from."""
    memory: Tensor
    """The recurrent state on reaching it."""


class Rollout(NamedTuple):
    """Consecutive steps, as [time, environment, ...]."""

    observation: Tensor
    """One more than there are steps: the last is where the rollout stops."""
    action: Tensor
    """As `decide` drew it."""
    reward: Tensor
    ended: Tensor
    """The episode is over, for either reason, and the next observation starts another."""
    memory: Tensor
    """[environment, size]: the recurrent state before the first step."""
    cuts: Cuts | None


class RolloutBuffer:
    def __init__(self, clip_rewards: bool, device: torch.device) -> None:
        self.clip_rewards, self.device = clip_rewards, device
        self._steps: list[tuple[Tensor, Tensor, np.ndarray, np.ndarray]] = []
        self._cuts: list[tuple[Tensor, ...]] = []

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, observations: Tensor, actions: Tensor, step: Step, memory: Tensor) -> None:
        """`memory` is the recurrent state after `observations`."""
        if (cut := step.ended & ~step.terminated).any():
            envs = torch.from_numpy(np.flatnonzero(cut))
            times, outcomes = torch.full_like(envs, len(self)), torch.from_numpy(step.outcomes[cut])
            self._cuts.append((times, envs, outcomes, memory[envs].cpu()))
        self._steps.append((observations, actions, step.rewards, step.ended))

    def take(self, first_memory: Tensor, last_observations: Tensor) -> Rollout:
        """All that was added, which leaves the buffer empty."""
        observations, actions, rewards, ended = zip(*self._steps, strict=True)
        reward = torch.from_numpy(np.array(rewards)).to(self.device, torch.float32)
        cuts = [torch.cat(column).to(self.device) for column in zip(*self._cuts, strict=True)]
        self.clear()
        return Rollout(
            observation=torch.stack([*observations, last_observations]),
            action=torch.stack(actions),
            reward=reward.clamp(-1, 1) if self.clip_rewards else reward,
            ended=torch.from_numpy(np.array(ended)).to(self.device),
            memory=first_memory,
            cuts=Cuts(*cuts) if cuts else None,
        )

    def clear(self) -> None:
        self._steps, self._cuts = [], []

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "cuts": self._cuts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = [
            (observations.to(self.device), actions.to(self.device), rewards, ended)
            for observations, actions, rewards, ended in state["steps"]
        ]
        self._cuts = state["cuts"]
