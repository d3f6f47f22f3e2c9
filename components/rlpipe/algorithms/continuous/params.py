"""Settings that the algorithms with a deterministic actor share."""

from typing import Annotated, Literal

from pydantic import Field

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.params import Caseless, Fraction, Params, Positive, Real, Steps, Whole


class NoiseParams(Params):
    kind: Annotated[Literal["gaussian", "ou"], Caseless] = "gaussian"
    """Exploration noise: `gaussian`, or `ou` (Ornstein-Uhlenbeck), which restarts each episode."""
    sigma: Annotated[Real, Field(ge=0)] = 0.2
    """Standard deviation of each step's draw, in halves of the action range."""
    theta: Fraction = 0.15
    """Share of `ou` noise that fades per step."""


class ContinuousParams(OffPolicyParams):
    action_kinds = ("continuous",)

    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.5
    """Updates per environment step, whatever the number of environments."""
    noise: NoiseParams = Field(default_factory=NoiseParams)
    """What is added to the actor's actions while training."""
    tau: Annotated[Fraction, Field(gt=0)] = 0.01
    """How far the target networks move towards the online ones each time; 1 copies them."""
    target_every_updates: Steps = 1
    """Updates between moves of the target networks."""
    saturation_penalty: Annotated[Real, Field(ge=0)] = 1e-3
    """Weight of the actor's squared output before its tanh. Without it, an actor that reaches a
    bound gets no gradient with which to leave."""
    n_step: Annotated[Whole, Field(ge=1, le=100)] = 3
    """Steps of real reward before bootstrapping. Default: 1 for `naf`, 5 for `d4pg`, else 3."""
    head_init: Positive = 3e-3
    """Final layers start uniform within plus and minus this."""
