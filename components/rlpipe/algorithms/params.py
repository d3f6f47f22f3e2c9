"""What the pipeline needs to know of any algorithm's settings."""

from typing import Annotated, ClassVar

from pydantic import Field

from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.networks.params import NetworkParams, network_misfits
from rlpipe.params import Caseless, Fraction, Json, Params, Positive, Steps, Whole


class AgentParams(Params):
    action_kinds: ClassVar[tuple[str, ...]]

    algorithm: Annotated[str, Caseless]
    """The learning algorithm."""
    network: NetworkParams = Field(default_factory=NetworkParams)
    """The network's shape."""
    gamma: Fraction = 0.99
    """Discount per step."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        """Defaults for a run of `steps` steps on a probed environment."""
        raise NotImplementedError

    def misfits(self, spaces: Spaces) -> list[str]:
        """Why these settings cannot work on these spaces, as `key: reason`."""
        return network_misfits(self.network, spaces)


class PriorityParams(Params):
    alpha: Fraction = 0.0
    """A transition is drawn in proportion to its last error to this power; 0 draws uniformly.
    Default: 0.6 for `d4pg`, else 0."""
    beta: Fraction = 0.4
    """How far importance weights undo that bias; 1 undoes it fully."""


class OffPolicyParams(AgentParams):
    """The settings that the off-policy loop reads."""

    replay_capacity: Steps = 100_000
    """Frames in the replay: one per step, and one more per episode. Default: 160,000 for Atari,
    else 100,000."""
    batch_size: Annotated[Whole, Field(ge=1, le=65536)] = 128
    """Transitions per update."""
    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.125
    """Updates per environment step, whatever the number of environments. Default: 1/16 for images,
    else 1/8."""
    n_step: Annotated[Whole, Field(ge=1, le=100)] = 5
    """Steps of real reward before bootstrapping. Default: 3 for Atari, else 5."""
    prioritized: PriorityParams = Field(default_factory=PriorityParams)
    """Prioritised replay."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Reported returns are always raw. Default: on for
    Atari, else off."""

    def misfits(self, spaces: Spaces) -> list[str]:
        lone = self.network.norm == "batch" and self.batch_size == 1
        return super().misfits(spaces) + ["batch_size: batch norm needs at least 2"] * lone
