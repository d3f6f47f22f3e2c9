"""Evaluation settings."""

from typing import Annotated

from pydantic import Field, JsonValue

from rlpipe.params import Fraction, Params, Whole


class EvaluateParams(Params):
    episodes: Annotated[Whole, Field(ge=1, le=1_000_000)] = 30
    """Episodes, each on a seed that training and validation never see."""
    epsilon: Fraction = 0.0
    """Chance of a random action at each step."""
    env: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings merged over `env`, for testing on other data or conditions."""
