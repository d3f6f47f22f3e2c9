"""Settings of a value distribution."""

from typing import Annotated, Literal

from pydantic import Field

from rlpipe.params import Caseless, Json, Params, Real, Whole


class AtomParams(Params):
    atoms: Annotated[Whole, Field(ge=2, le=1024)] = 101
    """Values on which the distribution of returns puts probability."""
    value_min: Real = -10_000.0
    """The lowest atom, as a discounted return."""
    value_max: Real = 10_000.0
    """The highest atom."""
    spacing: Annotated[Literal["linear", "log"], Caseless] = "log"
    """`linear` spaces the atoms evenly. `log` crowds them near 0, which suits any scale of reward.
    Default: `linear` if both bounds are given, else `log`."""

    def atom_defaults(self) -> Json:
        bounded = {"value_min", "value_max"} <= self.model_fields_set
        return {"spacing": "linear" if bounded else "log"}

    def atom_misfits(self) -> list[str]:
        low, high = self.value_min, self.value_max
        return [f"value_min: {low:g} is not below value_max, {high:g}"] * (low >= high)
