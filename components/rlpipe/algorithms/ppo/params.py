"""PPO's settings."""

from typing import Annotated

from pydantic import Field

from rlpipe.algorithms.actor_critic.params import ActorCriticParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Positive, Steps, Whole


class PPOParams(ActorCriticParams):
    rollout_steps: Annotated[Whole, Field(ge=1, le=100_000)] = 128
    """Steps that each environment takes between rounds of learning."""
    epochs: Annotated[Whole, Field(ge=1, le=1000)] = 4
    """Passes over each rollout."""
    batch_size: Steps = 256
    """Transitions per update, at most. With an LSTM, a batch holds whole sequences."""
    clip: Positive = 0.2
    """How far from 1 the ratio of new to old probability is rewarded for going."""

    def batch_rows(self, envs: int) -> int:
        return min(self.batch_size, super().batch_rows(envs))

    def update_rate(self, envs: int) -> float:
        return self.epochs / self.batch_rows(envs)

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        problems = super().misfits(env, spaces)
        if self.lstm and self.batch_size < self.rollout_steps:
            problems.append(f"batch_size: must hold a sequence of {self.rollout_steps} steps")
        return problems
