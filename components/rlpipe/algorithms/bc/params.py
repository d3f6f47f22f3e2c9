"""Behaviour cloning's settings."""

from typing import Annotated

from pydantic import Field

from rlpipe.algorithms.params import DecayParams, OfflineParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Json, Positive, Real


class BCParams(OfflineParams):
    action_kinds = ("discrete", "continuous")

    lr: Positive = 1e-3
    """The learning rate."""
    lr_decay: DecayParams = Field(default_factory=DecayParams)
    """How the learning rate falls."""
    value_weight: Annotated[Real, Field(ge=0)] = 0.0
    """Above 0, a last output also learns the discounted return, with this weight. The head then
    fits a dueling DQN's, and A3C's or PPO's with `shared_value`. Default: 1 for Atari, else 0."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        own = self.lr_decay.defaults(steps) | {"value_weight": 1 if env.atari else 0}
        return super().defaults(env, spaces, steps) | own

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        return super().misfits(env, spaces) + self.lr_decay.misfits()
