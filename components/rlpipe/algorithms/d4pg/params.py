"""D4PG's settings."""

from typing import Annotated, Literal

from pydantic import Field

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.params import Caseless, Json, Positive, Real, Whole


class D4PGParams(ContinuousParams):
    actor_lr: Positive = 5e-4
    """Adam's learning rate for the actor."""
    critic_lr: Positive = 1e-3
    """Adam's learning rate for the critic."""
    atoms: Annotated[Whole, Field(ge=2, le=1024)] = 101
    """Values on which the critic puts probability."""
    value_min: Real = -10_000.0
    """The lowest atom, as a discounted return."""
    value_max: Real = 10_000.0
    """The highest atom."""
    spacing: Annotated[Literal["linear", "log"], Caseless] = "log"
    """`linear` spaces the atoms evenly. `log` crowds them near 0, which suits any scale of reward.
    Default: `linear` if both bounds are given, else `log`."""

    def defaults(self, env: EnvParams, spaces: Spaces, steps: int) -> Json:
        defaults = super().defaults(env, spaces, steps) | {
            "prioritized": {"alpha": 0.6},
            "n_step": 5,
        }
        bounded = {"value_min", "value_max"} <= self.model_fields_set
        return defaults | {"spacing": "linear" if bounded else "log"}

    def misfits(self, env: EnvParams, spaces: Spaces) -> list[str]:
        low, high = self.value_min, self.value_max
        backwards = [f"value_min: {low:g} is not below value_max, {high:g}"] * (low >= high)
        return super().misfits(env, spaces) + backwards
