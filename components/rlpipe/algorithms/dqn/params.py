"""DQN's settings."""

from pydantic import Field

from rlpipe.algorithms.params import DecayParams, OffPolicyParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Fraction, Json, Positive, Steps


class DQNParams(OffPolicyParams):
    action_kinds = ("discrete",)

    lr: Positive = 1e-3
    """Adam's learning rate. Default: 5e-4 for images, else 1e-3."""
    lr_decay: DecayParams = Field(default_factory=DecayParams)
    """How the learning rate falls."""
    adam_epsilon: Positive = 1e-8
    """Added to the denominator of Adam's step."""
    double: bool = True
    """Double Q-learning: the online network chooses the next action. Costs a third pass.
    Default: off for Atari, else on."""
    dueling: bool = True
    """Split the head into a state value and advantages."""
    huber_threshold: Positive = 100.0
    """TD error beyond which the loss grows linearly. A threshold far below the returns hides rare
    endings. Default: 1 for Atari, else 100."""
    target_every: Steps = 250
    """Environment steps between copies to the target network. Default: 2,000 for images, else
    250."""
    epsilon_start: Fraction = 1.0
    """Chance of a random action at step 0."""
    epsilon_end: Fraction = 0.01
    """Chance of a random action from `epsilon_steps` on."""
    epsilon_steps: Steps = 100_000
    """Environment steps over which epsilon falls linearly. Default: 100,000 for Atari, else a
    fifth of `train.steps`."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        defaults = super().defaults(env, spaces, steps) | self.lr_decay.defaults(steps)
        if spaces.image:
            defaults |= {"lr": 5e-4, "updates_per_step": 1 / 16, "target_every": 2000}
        if env.atari:
            return defaults | {"huber_threshold": 1, "n_step": 3, "double": False}
        return defaults | {"epsilon_steps": max(1, steps // 5)}

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        return super().misfits(env, spaces) + self.lr_decay.misfits()
