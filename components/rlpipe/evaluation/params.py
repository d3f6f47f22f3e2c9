"""Evaluation settings."""

from typing import Annotated

from pydantic import Field, JsonValue

from rlpipe.params import Fraction, Params, Real, Whole


class EvaluateParams(Params):
    episodes: Annotated[Whole, Field(ge=1, le=1_000_000)] = 30
    """Episodes, each on a seed that training and validation never see."""
    epsilon: Fraction = 0.0
    """Chance of a random action at each step."""
    threshold: Real | None = None
    """The validation return at which transfers to this experiment are timed. Default: nine tenths
    of the way from a random policy to this experiment's own last validation."""
    env: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings merged over `env`, for testing on other data or conditions."""
