"""The shape of a sweep in params.yaml."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    JsonValue,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from rlpipe.config.params import Seeds, distinct
from rlpipe.params import Fraction, Params, Real, Whole

WINNER_SUFFIX = "_best"
_SEARCHABLE = ("env", "agent", "warmup", "train")


def _keeping_whole(value: object, check: ValidatorFunctionWrapHandler) -> object:
    return value if type(value) is int and abs(value) < 2**53 else check(value)


_End = Annotated[Real, WrapValidator(_keeping_whole)]


class Dimension(Params):
    low: _End | None = None
    """The least value of a range. A setting that counts things gets whole numbers, and so does one
    under `kwargs` if both ends are written without a point."""
    high: _End | None = None
    """The greatest."""
    log: bool = False
    """Search the range on a logarithmic scale."""
    choices: Annotated[list[JsonValue], Field(min_length=1, max_length=100)] | None = None
    """Values to choose from, in place of a range. `KEY: [a, b]` is short for this."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        if not isinstance(value, dict | list | Dimension):
            raise ValueError("should be a list of choices, or a range such as {low: 1, high: 5}")
        return {"choices": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.choices:
            if self.log or (self.low, self.high) != (None, None):
                raise ValueError("has both choices and a range")
            distinct([json.dumps(choice) for choice in self.choices])
        elif self.low is None or self.high is None:
            raise ValueError("needs both low and high")
        elif self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) should be below high ({self.high:g})")
        elif self.log and self.low <= 0:
            raise ValueError("a logarithmic range should start above 0")
        return self


def _dotted(space: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in space.items():
        if isinstance(value, dict) and value and not value.keys() & Dimension.model_fields.keys():
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".strip(), value


class SweepParams(Params):
    experiment: str
    """The experiment whose settings are varied."""
    space: Annotated[dict[str, Dimension], Field(min_length=1, max_length=100)]
    trials: Annotated[Whole, Field(ge=1, le=1000)] = 20
    """Settings to try, with those that are pruned or diverge. Raising it continues the sweep."""
    parallel: Annotated[Whole, Field(ge=1, le=64)] | None = None
    """Trials at once. Default: as many as the cores hold, up to a third of `trials`."""
    seeds: Seeds = [1000]
    """Each trial trains these, and scores their mean."""
    final_seeds: Seeds = [0, 1, 2]
    """The best trial's settings are measured again on these."""
    metric: str = "return_mean"
    """The key of the evaluation's `metrics.json` that scores a trial."""
    minimize: bool = False
    """A lower score is better."""
    prune_after: Fraction = 0.3
    """The share of its steps after which a trial may be stopped for a validation return below the
    median. 1 stops none; nor is any stopped unless a return is maximised."""

    @field_validator("space", mode="before")
    @classmethod
    def _nested_or_dotted(cls, space: object) -> object:
        if not isinstance(space, dict):
            return space
        for key in distinct([key for key, _ in _dotted(space)]):
            if key.partition(".")[0] not in _SEARCHABLE:
                raise ValueError(f"'{key}' should be a setting under {', '.join(_SEARCHABLE)}")
        return dict(_dotted(space))

    @model_validator(mode="after")
    def _fresh_seeds(self) -> Self:
        if shared := sorted({*self.seeds} & {*self.final_seeds}):
            raise ValueError(
                f"seeds and final_seeds share {shared}, which would flatter the winner; "
                f"final_seeds is {self.final_seeds}"
            )
        return self
