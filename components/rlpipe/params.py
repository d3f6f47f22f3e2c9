"""What every parameter model shares.

Modules named `params` import only pydantic, so that planning starts at once. They hold values and
checks but no run-time behaviour, which is why code digests leave them out.
"""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_STEPS = 10**9  # The replay numbers its frames in 32 bits, and a step can add two.

REFERENCE = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"  # A user's class.

Json = dict[str, Any]


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            raise ValueError(
                f"'{value}' is not a number; write it like 1000000, 1_000_000, 1e6 or 0.5"
            ) from None
    return value


def canonical(value: object) -> object:
    if not isinstance(value, str):
        return value
    return value.strip() if ":" in value else value.strip().lower()  # A class keeps its case.


Caseless = BeforeValidator(canonical)
Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Steps = Annotated[Whole, Field(ge=1, le=MAX_STEPS)]
Positive = Annotated[Real, Field(gt=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]


class Params(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, value: object) -> object:
        return {} if value is None else value

    def chosen(self) -> Json:
        """Only the values that were given, in their canonical spelling."""
        return self.model_dump(mode="json", exclude_unset=True)


P = TypeVar("P", bound=Params)


def deep_merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> Json:
    """Mappings merge key by key; an empty section changes nothing; anything else replaces."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            merged[key] = deep_merge(merged[key], value or {})
        else:
            merged[key] = value
    return merged


def dig(value: Any, path: tuple[str | int, ...]) -> Any:
    """What nested mappings hold at `path`, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nested(dotted: Mapping[str, Any]) -> Json:
    """{"a.b": 1} as {"a": {"b": 1}}."""
    merged: Json = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        merged = deep_merge(merged, value)
    return merged


def with_defaults(params: P, defaults: Json) -> P:
    """`params` with `defaults` in place of the values that were not given."""
    return type(params).model_validate(deep_merge(defaults, params.chosen()))
