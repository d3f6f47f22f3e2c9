"""`rlpipe compare`."""

import tempfile
from itertools import combinations
from pathlib import Path

from rlpipe.errors import RlpipeError, suggestion
from rlpipe.evaluation.statistics import (
    LEAST_SAMPLES,
    Estimate,
    interquartile_mean,
    probability_of_improvement,
)
from rlpipe.files import read_csv
from rlpipe.params import Json
from rlpipe_flows.console import table_text
from rlpipe_flows.differences import differences
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result


def _conditions(result: Result) -> Json:
    """What two scores must share to be ranked."""
    return {"protocol": result.scores["protocol"], "sources": result.basis["env_sources"]}


def _require_equal(labelled: dict[str, Json], problem: str, advice: str) -> None:
    (first, ours), *others = labelled.items()
    for label, theirs in others:
        if found := "; ".join(differences(ours, theirs)):
            raise RlpipeError(f"{first} and {label} {problem}: {found}. {advice}")


def _seeds_of(name: str, seeds: list[int], workspace_id: str | None) -> list[Result]:
    workspace, _, run = name.rpartition(":")
    models = Project.find(workspace or workspace_id).models
    if not (seeds := seeds or models.evaluated_seeds(run)):
        known = [x.name for x in (models.root / "evaluate").glob("*")]
        raise RlpipeError(f"there is no evaluated run {name}.{suggestion(run, known)}")
    results = {f"{name} seed {seed}": Result.of(models, run, seed) for seed in seeds}
    advice = "Run it again, or choose with --seeds."
    if broken := [label for label, result in results.items() if not result.is_whole()]:
        raise RlpipeError(f"{broken[0]} has no scores for its present policy. {advice}")
    alike = {
        label: x.record["spec"]
        | {"seed": None, "evaluate": _conditions(x), "policy": x.scores["policy"]}
        for label, x in results.items()
    }
    _require_equal(alike, "are from different settings", advice)
    return list(results.values())


def _version(uri: str, folder: Path) -> list[Result]:
    from rlpipe_flows.tracking.loading import fetch_result, find_version

    return [fetch_result(*find_version(uri), Path(tempfile.mkdtemp(dir=folder)))]


def _cells(estimate: Estimate) -> list[str]:
    interval = "{:,.2f} to {:,.2f}".format(*estimate.interval) if estimate.interval else "none"
    return [f"{estimate.value:,.2f}", interval]


def _tables(samples: dict[str, list[float]], unit: str) -> str:
    means = {name: interquartile_mean(scores) for name, scores in samples.items()}
    ranked = sorted(samples, key=lambda name: -means[name].value)
    rows = [["", unit, "interquartile mean", "95% interval"]]
    rows += [[name, str(len(samples[name])), *_cells(means[name])] for name in ranked]
    pairs = [["", "probability of improvement", "95% interval", ""]]
    for first, second in combinations(ranked, 2):
        chance = probability_of_improvement(samples[first], samples[second])
        verdict = f"too few {unit} to tell"
        if chance.interval:
            low, high = chance.interval
            verdict = "better" if low > 0.5 else "worse" if high < 0.5 else "no clear difference"
        pairs.append([f"{first} over {second}", *_cells(chance), verdict])
    return f"{table_text(rows)}\n\n{table_text(pairs)}\n"


def main(names: list[str], seeds: list[int], workspace_id: str | None) -> None:
    if len(set(names)) < 2:
        raise RlpipeError("name at least two different runs or versions")
    with tempfile.TemporaryDirectory() as folder:
        found = {
            name: _version(name, Path(folder))
            if name.startswith("models:")
            else _seeds_of(name, seeds, workspace_id)
            for name in names
        }
        _require_equal(
            {name: _conditions(results[0]) for name, results in found.items()},
            "were scored under different conditions, so they cannot be ranked",
            "Evaluate them alike; `rlpipe promote` does so for two versions of a model.",
        )
        if all(len(results) == 1 for results in found.values()):
            episodes = {
                name: read_csv(x[0].evaluated / "episodes.csv") for name, x in found.items()
            }
            print(
                _tables(
                    {k: [x["return"] for x in rows] for k, rows in episodes.items()}, "episodes"
                )
            )
            print(
                "This compares single policies. To compare settings, train several seeds of each."
            )
        else:
            print(
                _tables(
                    {k: [x.scores["return_mean"] for x in y] for k, y in found.items()}, "seeds"
                )
            )
            print(
                f"Each seed counts with its mean return. Intervals need {LEAST_SAMPLES} seeds, and "
                "are too narrow with fewer than about 10."
            )
