"""A study's results as tidy tables."""

import statistics
from pathlib import Path
from typing import Any

from rlpipe.files import read_csv, read_json, write_csv, write_json
from rlpipe.layout import Models
from rlpipe.plan import Plan

_VERSION = 1
Row = dict[str, Any]


class Study:
    def __init__(self, models: Models) -> None:
        self.plan = Plan.read(models.plan)
        self.results: list[Row] = []
        self.curves: dict[str, dict[tuple[str, int], list[Row]]] = {"curve": {}, "validation": {}}
        self.warnings: list[str] = []
        for run, seed in self.plan.seeded_runs():
            trained = models.outputs("train", run.name, seed)
            record = read_json(trained / "run.json")
            row = {"run": run.name, "seed": seed, **run.model_dump(exclude={"name"})}
            row |= read_json(models.outputs("evaluate", run.name, seed) / "metrics.json")
            row |= read_json(trained / "metrics.json")
            row["random_return"] = read_json(models.probe(run.experiment))["random_score"][
                "return_mean"
            ]
            row["platform"] = record["platform"]
            self.results.append(row)
            for table, curves in self.curves.items():
                curves[run.name, seed] = read_csv(trained / f"{table}.csv")
            if inexact := [x["env_steps"] for x in record["resumes"] if not x["exact"]]:
                self.warnings.append(
                    f"{run.name} seed {seed} resumed inexactly at step {inexact[0]:,}, so a rerun "
                    "will not repeat it."
                )
        for key in self.results[0]["platform"]:
            if len(values := {str(row["platform"].get(key)) for row in self.results}) > 1:
                self.warnings.append(f"The runs differ in {key}: {', '.join(sorted(values))}.")

    def over_seeds(self) -> list[Row]:
        """Per run, statistics of its seeds' mean returns."""
        rows = []
        for run in self.plan.runs:
            results = [row for row in self.results if row["run"] == run.name]
            returns = [row["return_mean"] for row in results]
            rows.append(
                {
                    "run": run.name,
                    "seeds": len(returns),
                    "return_mean": statistics.fmean(returns),
                    "return_median": statistics.median(returns),
                    "return_min": min(returns),
                    "return_max": max(returns),
                    "protocol": results[0]["protocol"],
                }
            )
        return rows

    def write(self, folder: Path, inputs: str) -> None:
        flat = [{k: x for k, x in row.items() if not isinstance(x, dict)} for row in self.results]
        write_csv(folder / "scores.csv", list(flat[0]), flat)
        for table, name in (("curve", "curves.csv"), ("validation", "validation.csv")):
            columns = ("run", "seed", "env_steps", "seconds", "return")
            rows = (
                dict(
                    zip(
                        columns, (*key, int(x["env_steps"]), x["seconds"], x["return"]), strict=True
                    )
                )
                for key, points in self.curves[table].items()
                for x in points
            )
            write_csv(folder / name, columns, rows)
        summary = {"version": _VERSION, "inputs": inputs, "warnings": self.warnings}
        # Last, since its presence says that the report is whole.
        write_json(
            folder / "summary.json", summary | {"runs": self.over_seeds(), "results": self.results}
        )
