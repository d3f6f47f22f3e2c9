"""The real stages, called in this process. They need only the core's dependencies."""

from pathlib import Path
from typing import Any, Self

from rlpipe.config.checks import check_params
from rlpipe.files import read_csv, read_json, to_json
from rlpipe.layout import POLICY_FILE, Models
from rlpipe.monitor import Monitor
from rlpipe.params import Json
from rlpipe.policy import Policy, load_policy
from rlpipe.stages.evaluate import evaluate
from rlpipe.stages.params import SPECS, Probe, Spec
from rlpipe.stages.plan import make_plan, plan_files
from rlpipe.stages.probe import probe
from rlpipe.stages.resolve import resolve_files
from rlpipe.stages.train import train
from rlpipe.stages.warmup import warmup
from rlpipe.training.checkpoints import Checkpoints

_ATARI_PROBES: dict[str, Probe] = {}  # They take seconds, and find the same each time.


class Study:
    """Planned, probed and resolved, for the first of its seeds."""

    def __init__(self, folder: Path, raw: Json, project: Path | None = None) -> None:
        """`project` holds the modules that `raw` names."""
        self.folder, self.models, self.seed = folder, Models(folder), raw["run"]["seeds"][0]
        self.plan = make_plan(check_params(raw, project or folder), project or folder, {})
        files, self.probes = plan_files(self.plan, self.models), {}
        for name in self.plan.experiments:
            spec, path = to_json(files[self.models.probe_spec(name)]), self.models.probe(name)
            if not (found := _ATARI_PROBES.get(spec)):
                probe(Spec.parse(spec), path, Monitor())
                found = Probe(**read_json(path))
            if found.env.atari:
                _ATARI_PROBES[spec] = found
            self.probes[name] = found
        self.files = resolve_files(self.plan, self.probes, self.models)

    def spec(self, stage: str, run: str = "x") -> Any:
        return SPECS[stage].parse(to_json(self.files[self.models.spec(stage, run, self.seed)]))

    def outputs(self, stage: str, run: str = "x") -> Path:
        return self.models.outputs(stage, run, self.seed)

    def checkpoints(self, run: str = "x") -> Path:
        return self.folder / "checkpoints" / run

    def warm_up(self, name: str = "x") -> Path:
        if not self.outputs("warmup", name).exists():
            warmup(self.spec("warmup", name), self.outputs("warmup", name), Monitor())
        return self.outputs("warmup", name)

    def train(self, run: str = "x", monitor: Monitor | None = None) -> Self:
        planned = self.plan.run(run)
        train(
            self.spec("train", run),
            self.warm_up(planned.experiment),
            self.outputs("train", planned.source) if planned.source else None,
            self.outputs("train", run),
            Checkpoints(self.checkpoints(run)),
            monitor or Monitor(),
        )
        return self

    def evaluate(self, run: str = "x") -> Json:
        folder = self.outputs("evaluate", run)
        evaluate(self.spec("evaluate", run), self.outputs("train", run), folder, Monitor())
        return read_json(folder / "metrics.json")

    def metrics(self, run: str = "x") -> Json:
        return read_json(self.outputs("train", run) / "metrics.json")

    def weights(self, run: str = "x") -> Path:
        return self.outputs("train", run) / POLICY_FILE

    def policy(self, run: str = "x") -> Policy:
        return load_policy(self.weights(run))

    def table(self, name: str, run: str = "x") -> list[dict[str, float]]:
        """A table of the train stage, without its timings."""
        rows = read_csv(self.outputs("train", run) / f"{name}.csv")
        return [{k: x for k, x in row.items() if "second" not in k} for row in rows]


class Listener(Monitor):
    """Asks for a stop once `stop_at` steps are done."""

    def __init__(self, stop_at: int | None = None) -> None:
        self.stop_at = stop_at
        self.notes: list[str] = []

    def progress(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        self.stop_requested = self.stop_at is not None and done >= self.stop_at

    def note(self, text: str) -> None:
        self.notes.append(text)
