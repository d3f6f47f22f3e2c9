"""Evaluation settings."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from rlpipe.params import Caseless, Fraction, Params, Real, Whole

InfoKey = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_ .-]{0,99}$")]
Reduction = Annotated[Literal["sum", "mean", "last", "min", "max"], Caseless]
Choice = Annotated[Literal["last", "best"], Caseless]


class EvaluateParams(Params):
    policy: Choice = "last"
    """Which policy is evaluated and registered: the `last`, or the `best` in validation."""
    episodes: Annotated[Whole, Field(ge=1, le=1_000_000)] = 30
    """Episodes, each on a seed that training and validation never see."""
    epsilon: Fraction = 0.0
    """Chance of a random action at each step."""
    threshold: Real | None = None
    """The score that solves the task. Transfers to this experiment are timed to it, and so is a
    Unity scene. Default: for transfers, nine tenths of the way from a random policy to this
    experiment's own last validation."""
    window: Annotated[Whole, Field(ge=1, le=10_000)] = 100
    """Scene episodes over which a Unity task must average `threshold`."""
    info: dict[InfoKey, Reduction] = Field(default_factory=dict)
    """Keys of the environment's `info` to report, each with how an episode's values combine: `sum`,
    `mean`, `last`, `min` or `max`."""
    film_steps: Annotated[Whole, Field(ge=0, le=10_000)] = 500
    """The most steps in the report's film. With 0, the report starts no environment."""
    env: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings merged over `env`, for testing on other data or conditions."""
