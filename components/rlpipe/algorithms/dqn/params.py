"""DQN's settings."""

from pydantic import Field

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.networks.params import network_defaults
from rlpipe.params import Fraction, Json, Params, Positive, Steps


class DecayParams(Params):
    """A learning rate that falls linearly, so that the last policy is a settled one."""

    scale: Fraction = 0.1
    """The final learning rate as a share of `lr`; 1 keeps it constant."""
    start: Steps = 1
    """The step at which it starts to fall. Default: half of `train.steps`."""
    end: Steps = 1
    """The step at which it reaches its final value. Default: `train.steps`."""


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
        defaults: Json = {"network": network_defaults(self.network, spaces)}
        if self.lr_decay.scale < 1:
            defaults["lr_decay"] = {"start": max(1, steps // 2), "end": steps}
        if spaces.image:
            defaults |= {"lr": 5e-4, "updates_per_step": 1 / 16, "target_every": 2000}
        if env.atari:
            defaults |= {"clip_rewards": True, "huber_threshold": 1, "n_step": 3}
            return defaults | {"replay_capacity": 160_000, "double": False}
        return defaults | {"epsilon_steps": max(1, steps // 5)}

    def misfits(self, spaces: Spaces) -> list[str]:
        start, end = self.lr_decay.start, self.lr_decay.end
        backwards = [f"lr_decay.start: {start:,} is after its end, {end:,}"] * (start > end)
        return super().misfits(spaces) + backwards
