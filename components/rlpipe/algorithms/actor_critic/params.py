"""Settings that the on-policy actor-critics share."""

from typing import Annotated

from pydantic import Field

from rlpipe.algorithms.params import DecayParams, OnPolicyParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Fraction, Json, Positive, Real, Whole, deep_merge


class ActorCriticParams(OnPolicyParams):
    action_kinds = ("discrete", "continuous")

    lr: Positive = 1e-3
    """The learning rate."""
    lr_decay: DecayParams = Field(default_factory=DecayParams)
    """How the learning rate falls."""
    lstm: Annotated[Whole, Field(ge=0, le=4096)] = 0
    """Units of an LSTM after the hidden layers; 0 for none."""
    shared_value: bool = False
    """Put the value head on the policy's layers, not on a network of its own. Default: on for
    images and with an LSTM, else off."""
    gae_lambda: Fraction = 0.95
    """How far advantages trust real rewards over the value estimate; 1 gives n-step returns."""
    entropy_weight: Annotated[Real, Field(ge=0)] = 0.01
    """Weight of the entropy bonus. Default: 0.01 for discrete actions, else 0."""
    value_weight: Positive = 0.5
    """Weight of the value's squared error."""
    max_grad_norm: Positive = 0.5
    """Gradients are scaled down to this norm."""
    scale_rewards: bool = True
    """Divide rewards by their running size, so that the other settings suit any task. Default: off
    for Atari, else on."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        defaults = self.lr_decay.defaults(steps) | {
            "shared_value": bool(spaces.picture) or self.lstm > 0,
            "entropy_weight": 0.01 if spaces.action_kind == "discrete" else 0,
            "scale_rewards": not env.atari,
        }
        return deep_merge(super().defaults(env, spaces, steps), defaults)

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        problems = super().misfits(env, spaces) + self.lr_decay.misfits()
        if self.lstm and not self.shared_value:
            problems.append("shared_value: must be on with an LSTM, whose memory the value needs")
        if self.network.norm == "batch":
            problems.append("network.norm: with batch norm, one policy would act and another learn")
        return problems
