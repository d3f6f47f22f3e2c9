"""A3C's settings."""

from typing import Annotated, Literal

from pydantic import Field

from rlpipe.algorithms.actor_critic.params import ActorCriticParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Caseless, Fraction, Positive, Whole


class A3CParams(ActorCriticParams):
    workers: Annotated[Whole, Field(ge=1, le=256)] = 4
    """Processes that share out the `env.count` environments and apply their own gradients."""
    synchronous: bool = False
    """A2C: no workers, and one update from all environments. It is repeatable, and can use a
    GPU."""
    optimizer: Annotated[Literal["adam", "rmsprop"], Caseless] = "adam"
    """`adam`, or `rmsprop` with epsilon inside the root. Workers share its statistics."""
    rmsprop_decay: Fraction = 0.99
    """Share of RMSProp's mean square that each update keeps."""
    rmsprop_epsilon: Positive = 1e-5
    """Added to RMSProp's mean square."""
    sum_steps: bool = False
    """Sum the loss over a rollout's steps, as the paper does, rather than average it."""

    def worker_processes(self) -> int:
        return 0 if self.synchronous else self.workers

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        idle = [f"workers: each of the {self.workers} needs one of env.count = {env.count}"]
        return super().misfits(env, spaces) + idle * (self.worker_processes() > env.count)
