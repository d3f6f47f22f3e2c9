"""Where a project keeps its files. `dvc.yaml` names the same paths."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

POLICY_FILE = "policy.safetensors"
POLICY_FILES = {"last": POLICY_FILE, "best": "best.safetensors"}
BASIS_FILE = "extras/basis.json"  # Of an evaluation: what its scores are scores of.


@dataclass(frozen=True)
class Models:
    """The `models/` folder of a project or workspace."""

    root: Path

    @property
    def plan(self) -> Path:
        return self.root / "plan" / "plan.json"

    @property
    def needs(self) -> Path:
        return self.root / "resolve" / "needs.json"

    @property
    def report(self) -> Path:
        return self.root / "report"

    def probe_spec(self, experiment: str) -> Path:
        return self.root / "plan" / "probe" / f"{experiment}.json"

    def probe(self, experiment: str) -> Path:
        return self.root / "probe" / experiment / "probe.json"

    def spec(self, stage: str, run: str, seed: int) -> Path:
        """The resolved settings of a `warmup`, `train` or `evaluate` stage."""
        return self.root / "resolve" / stage / run / f"{seed}.json"

    def outputs(self, stage: str, run: str, seed: int) -> Path:
        return self.root / stage / run / str(seed)

    def evaluated_seeds(self, run: str) -> list[int]:
        return sorted(
            int(x.name) for x in (self.root / "evaluate" / run).glob("*") if x.name.isdecimal()
        )


def list_checkpoints(folder: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    return sorted(folder.glob("step-*.safetensors"))


def checkpoint_step(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def tracked_metrics(table: str, row: Mapping[str, float]) -> dict[str, float]:
    """A row of `progress.csv` or `validation.csv`, under the names that trackers show."""
    prefix = "train" if table == "progress" else table
    return {f"{prefix}/{name}": value for name, value in row.items() if name != "env_steps"}
