"""SAC's settings."""

from typing import Annotated

from pydantic import Field

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.params import Fraction, Positive, Real, Whole


class SACParams(OffPolicyParams):
    action_kinds = ("continuous",)

    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.5
    """Updates per environment step, whatever the number of environments."""
    n_step: Annotated[Whole, Field(ge=1, le=100)] = 3
    """Steps of real reward before bootstrapping. Entropy counts only after the last."""
    lr: Positive = 1e-3
    """Adam's learning rate for the actor, the critics and the temperature."""
    tau: Annotated[Fraction, Field(gt=0)] = 0.01
    """How far the target critics move towards the online ones at each update."""
    temperature: Positive = 0.1
    """The starting weight of entropy against reward."""
    learn_temperature: bool = True
    """Adjust the temperature so that the policy keeps `target_entropy`."""
    target_entropy: Real = -1.0
    """In nats per action dimension, with actions scaled to [-1, 1]."""
