"""Writes parameters.md and params.schema.json from the parameter models: `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, create_model

from rlpipe.algorithms.registry import ALGORITHMS, params_class
from rlpipe.config.messages import model_in
from rlpipe.config.params import RunParams, experiment_model
from rlpipe.config.sweeps import SweepParams
from rlpipe.transfer.params import ArmParams

_INTRODUCTION = """\
# Parameters

<!-- Generated from the parameter models by `make docs`. -->

Every key of `params.yaml`. A *step* is one action in one environment, summed over the parallel
ones, warm-up included. The values that a run used are in its `run.json`. For completion in an
editor, point it at [params.schema.json](params.schema.json).
"""


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if name == "agent":
            continue
        if (inner := model_in(field.annotation)) and name != "wrappers":
            yield from _rows(inner, f"{prefix}{name}." + "KEY." * (name == "space"))
            continue
        meaning, _, default = " ".join(str(field.description).split()).partition(" Default: ")
        if field.is_required():
            default = "required"
        elif not default:
            default = f"`{json.dumps(field.get_default(call_default_factory=True))}`"
        yield f"| `{prefix}{name}` | {meaning} | {default.rstrip('.')} |"


def reference() -> str:
    extends = "| `extends` | An experiment whose settings this one is merged over. | none |"
    sections = {"`run`": list(_rows(RunParams))}
    imports = "| `from` | A policy file or `models:/` URI to take in place of training. | none |"
    model = experiment_model(next(iter(ALGORITHMS)))
    sections["`experiments.NAME`"] = [extends, imports, *_rows(model)]
    owners: dict[str, list[str]] = {}
    for name in ALGORITHMS:
        for row in _rows(params_class(name)):
            owners.setdefault(row, []).append(f"`{name}`")
    for row, names in sorted(owners.items(), key=lambda item: -len(item[1])):
        whose = "every algorithm" if len(names) == len(ALGORITHMS) else ", ".join(names)
        sections.setdefault(f"`experiments.NAME.agent` for {whose}", []).append(row)
    sections["`arms.NAME`"] = list(_rows(ArmParams))
    sections["`sweeps.NAME`"] = list(_rows(SweepParams))
    lines = [_INTRODUCTION]
    for title, rows in sections.items():
        lines += [f"## {title}", "", "| Key | Meaning | Default |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


def schema() -> str:
    first, *others = map(experiment_model, ALGORITHMS)
    for other in others:
        first |= other
    fields: Any = {"experiments": (dict[str, first], ...), "arms": (dict[str, ArmParams], {})}
    fields["sweeps"] = (dict[str, SweepParams], {})
    whole = create_model("params.yaml", run=(RunParams, ...), **fields).model_json_schema()
    for name, definition in whole["$defs"].items():
        if name not in ("RunParams", "TransferRuns", "ArmParams", "SweepParams"):
            definition.pop("required", None)  # Any key may come through `extends`.
        properties = definition.get("properties", {})
        if "train" in properties:
            properties |= {key: {"type": "string"} for key in ("extends", "from")}
        for short, form in {"size": "integer", "wrappers": "array", "space": "object"}.items():
            if short in properties:
                properties[short] = {"anyOf": [{"type": form}, properties[short]]}
    text = json.dumps(whole, indent=1) + "\n"
    # pydantic leaves bounds under its own names where a validator wraps the number.
    for own, standard in {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}.items():
        text = text.replace(f'"{own}":', f'"{standard}":')
    return text


PAGES = {"parameters.md": reference, "params.schema.json": schema}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), "utf-8")
