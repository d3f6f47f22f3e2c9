"""DDPG's settings."""

from typing import Annotated

from pydantic import Field

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.params import Positive, Real, Steps


class DDPGParams(ContinuousParams):
    actor_lr: Positive = 1e-3
    """Adam's learning rate for the actor."""
    critic_lr: Positive = 1e-3
    """Adam's learning rate for the critic."""
    twin_critics: bool = False
    """TD3: train two critics, and bootstrap from the lower."""
    target_noise: Annotated[Real, Field(ge=0)] = 0.0
    """TD3: standard deviation of the noise on the target's action, in halves of its range."""
    target_noise_clip: Positive = 0.5
    """TD3: the largest such noise."""
    actor_every_updates: Steps = 1
    """TD3: critic updates per actor update."""
