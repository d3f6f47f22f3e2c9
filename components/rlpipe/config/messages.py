"""pydantic's findings in the words of params.yaml."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from rlpipe.errors import suggestion


class Finding(NamedTuple):
    path: tuple[str | int, ...]
    text: str
    missing: bool = False

    def at(self, *prefix: str) -> str:
        return f"{'.'.join(map(str, (*prefix, *self.path)))}: {self.text}"


def model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def _keys_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    for key in path:
        if key in model.model_fields:
            model = model_in(model.model_fields[str(key)].annotation) or model
    return list(model.model_fields)


def findings(model: type[BaseModel], error: ValidationError) -> Iterator[Finding]:
    for item in error.errors():
        path, kind = item["loc"], item["type"]
        if kind == "missing":
            yield Finding(path, "is required", missing=True)
        elif kind == "extra_forbidden":
            keys = _keys_at(model, path[:-1]) + ["extends", "from"] * (
                "env" in model.model_fields and len(path) == 1
            )
            hint = suggestion(path[-1], keys) or f" The keys here are {', '.join(keys)}."
            yield Finding(path, f"unknown key.{hint}")
        elif kind == "invalid_key":  # Inside braces, YAML reads 1,000 as 1 and a key named 000.
            yield Finding(
                path[:-1], f"{item['input']!r} is not a key; write a number without commas"
            )
        elif kind == "value_error":
            yield Finding(path, item["msg"].removeprefix("Value error, "))
        else:
            wanted = {
                "model_type": "should be a mapping of keys to values",
                "list_type": "should be a list, such as [a, b]",
                "too_short": "should not be empty",
            }.get(kind, item["msg"].removeprefix("Input "))
            yield Finding(path, f"{wanted}; got {item['input']!r:.60}")
