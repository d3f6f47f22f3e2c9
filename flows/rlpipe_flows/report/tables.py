"""A study's results as tidy tables."""

import statistics
from collections import defaultdict
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rlpipe.evaluation.params import EvaluateParams
from rlpipe.evaluation.scenes import scene_episodes, solved_at
from rlpipe.files import read_csv, read_json, write_csv, write_json
from rlpipe.layout import Models
from rlpipe.plan import Plan
from rlpipe_flows.report.human import human_normalised
from rlpipe_flows.report.verdicts import Row, compare

_VERSION = 1
_SCENE_COLUMNS = ("run", "seed", "episode", "env_steps", "return")


class Progress(NamedTuple):
    """How far a run without scores has come."""

    status: str
    curves: dict[str, list[Row]]
    whole: bool = False
    """Whether its curves are."""


Unfinished = dict[tuple[str, int], Progress]


class Study:
    def __init__(self, models: Models, unfinished: Unfinished) -> None:
        self.plan, self.models, self.unfinished = Plan.read(models.plan), models, unfinished
        self.under_way = {key for key, progress in unfinished.items() if not progress.whole}
        self.results: list[Row] = []
        self.curves: dict[str, dict[tuple[str, int], list[Row]]] = {"curve": {}, "validation": {}}
        self.scenes: list[Row] = []
        self.warnings: list[str] = []
        for run, seed in self.plan.seeded_runs():
            if progress := unfinished.get((run.name, seed)):
                for table, points in progress.curves.items():
                    self.curves[table][run.name, seed] = points
                continue
            trained = models.outputs("train", run.name, seed)
            record = read_json(trained / "run.json")
            row = {"run": run.name, "seed": seed, **run.model_dump(exclude={"name"})}
            row |= read_json(models.outputs("evaluate", run.name, seed) / "metrics.json")
            totals = read_json(trained / "metrics.json")
            row |= {"training_episodes": totals.pop("episodes")} | totals
            row["random_return"] = self.random(run.experiment)
            row |= human_normalised(row["return_mean"], row["protocol"])
            row |= {"platform": record["platform"], "cost": record["cost"]}
            self.results.append(row)
            for table, curves in self.curves.items():
                curves[run.name, seed] = read_csv(trained / f"{table}.csv")
            if self.plan.experiments[run.experiment]["env"].get("unity"):
                self._add_scenes(row, self.plan.evaluation(run.experiment))
            if inexact := [x["env_steps"] for x in record["resumes"] if not x["exact"]]:
                self.warnings.append(
                    f"{run.name} seed {seed} resumed inexactly at step {inexact[0]:,}, so a rerun "
                    "will not repeat it."
                )
        self._note_mixtures()

    def _note_mixtures(self) -> None:
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for row in self.results:
            for key, value in (row["platform"] or {}).items():
                # These two follow an experiment's settings, so experiments may well differ.
                whose = f" of {row['experiment']}" * (key in ("execution", "precision"))
                found[whose, key].add(str(value))
        self.warnings += [
            f"The runs{whose} differ in {key}: {', '.join(sorted(values))}."
            for (whose, key), values in found.items()
            if len(values) > 1
        ]

    def _add_scenes(self, row: Row, goal: EvaluateParams) -> None:
        curve, names = self.curves["curve"][row["run"], row["seed"]], (row["run"], row["seed"])
        ends = list(scene_episodes([(int(x["env"]), x["return"]) for x in curve]))
        for number, (index, score) in enumerate(ends, 1):
            values = *names, number, int(curve[index]["env_steps"]), score
            self.scenes.append(dict(zip(_SCENE_COLUMNS, values, strict=True)))
        row["scene"] = {"training_episodes": len(ends)}
        if goal.threshold is not None:
            solved = solved_at([score for _, score in ends], goal.threshold, goal.window)
            row["scene"] |= goal.model_dump(include={"threshold", "window"}) | {"solved_at": solved}

    def random(self, experiment: str) -> float:
        return read_json(self.models.probe(experiment))["random_score"]["return_mean"]

    def of(self, run: str) -> list[Row]:
        return [row for row in self.results if row["run"] == run]

    @cached_property
    def transfers(self) -> list[Row]:
        """Each transfer against its target's own run."""
        rows = []
        for run in self.plan.runs:
            needed = run.name, run.experiment, run.source
            seeds = [
                x for x in self.plan.seeds if not self.unfinished.keys() & product(needed, [x])
            ]
            if run.source and seeds:
                arm, scratch = (
                    [self.curves["validation"][name, seed] for seed in seeds]
                    for name in (run.name, run.experiment)
                )
                random = self.random(run.experiment)
                threshold = self.plan.evaluation(run.experiment).threshold
                costs = [row["cost"] for row in self.of(run.source)]
                cost = {key: statistics.fmean(x[key] for x in costs) for key in costs[0]}
                names = {"run": run.name, "source": run.source, "target": run.experiment}
                found = compare(arm, scratch, random, threshold)
                rows.append(names | {"arm": run.arm, "source_cost": cost} | found)
        return rows

    def over_seeds(self) -> list[Row]:
        """Per run, statistics of its seeds' mean returns."""
        rows = []
        for run in self.plan.runs:
            if not (results := self.of(run.name)):
                continue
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
        write_csv(folder / "scores.csv", list({key: 0 for row in flat for key in row}), flat)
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
        write_csv(folder / "scenes.csv", _SCENE_COLUMNS, self.scenes)
        summary: Row = {"version": _VERSION, "inputs": inputs, "warnings": self.warnings}
        summary |= {"runs": self.over_seeds(), "results": self.results, "transfers": self.transfers}
        summary["unfinished"] = [
            {"run": run, "seed": seed, "status": x.status}
            for (run, seed), x in self.unfinished.items()
        ]
        write_json(folder / "summary.json", summary)  # Last: it says that the report is whole.
