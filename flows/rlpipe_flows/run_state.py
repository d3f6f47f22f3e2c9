"""The working state of one training run, in a folder keyed by all that the run reads."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlpipe.files import read_json, require_version, value_digest, write_json
from rlpipe.layout import checkpoint_step, list_checkpoints
from rlpipe_flows.differences import differences
from rlpipe_flows.locks import if_free
from rlpipe_flows.project import Project

_VERSION = 1


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def dvc_hash(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def lineage(spec: dict[str, Any], inputs: str) -> str:
    """Equal for runs that take the same steps, however far they go and whenever they pause."""
    pauses = ("steps", "checkpoint_every", "log_every", "keep_replay")
    train = {key: value for key, value in spec["train"].items() if key not in pauses}
    train["validation"] = train["validation"] | {"every": None}
    return value_digest([spec | {"train": train}, inputs])


@dataclass(frozen=True)
class RunState:
    folder: Path

    @classmethod
    def of(cls, project: Project, run: str, spec: dict[str, Any], inputs: str) -> "RunState":
        """`inputs` is a digest of the files that the stage reads."""
        key = value_digest([spec, inputs])[:16]
        return cls(project.state / "runs" / run / str(spec["seed"]) / key)

    @classmethod
    def all(cls, project: Project, run: str = "*", seed: int | str = "*") -> Iterator["RunState"]:
        abouts = (project.state / "runs").glob(f"{run}/{seed}/*/about.json")
        return (cls(path.parent) for path in sorted(abouts))

    @property
    def label(self) -> str:
        return f"{self.folder.parts[-3]} seed {self.folder.parts[-2]}"

    @property
    def lock_name(self) -> str:
        return "run-" + "-".join(self.folder.parts[-3:])

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def policies(self) -> Path:
        return self.checkpoints / "policies"

    @property
    def result(self) -> Path:
        """The finished outputs. They stay until DVC has recorded them, in case it dies first."""
        return self.folder / "result"

    def about(self) -> dict[str, Any]:
        about = read_json(self.folder / "about.json")
        require_version(self.folder, about["version"], _VERSION)
        return about

    def begin(self, spec: dict[str, Any], inputs: str, run_id: str | None = None) -> None:
        """Give the run the id that it keeps across interruptions, unless it has one."""
        if not (path := self.folder / "about.json").exists():
            run_id = run_id or uuid.uuid4().hex
            write_json(path, {"version": _VERSION, "id": run_id, "spec": spec, "inputs": inputs})

    def steps(self) -> list[int]:
        """The steps of its checkpoints, oldest first."""
        return [checkpoint_step(path) for path in list_checkpoints(self.checkpoints)]

    def start_for(self, spec: dict[str, Any], inputs: str) -> int:
        """The latest step from which a run with these settings and inputs could carry on."""
        about = self.about()
        if lineage(about["spec"], about["inputs"]) != lineage(spec, inputs):
            return 0
        last = spec["train"]["steps"] + spec["env"]["count"] - 1
        return max((step for step in self.steps() if step <= last), default=0)

    def obstacle(self, spec: dict[str, Any]) -> str:
        """Why a run with these settings cannot carry on from this one's checkpoints."""
        first = next(differences(self.about()["spec"], spec), "its input files changed")
        return f"cannot use the checkpoint at step {self.steps()[-1]:,} ({first})"

    def is_recorded(self, lock_text: str) -> bool:
        """Whether a `dvc.lock` holds this run's finished outputs."""
        record = self.result / "run.json"
        return record.exists() and dvc_hash(record.read_bytes()) in lock_text

    def release_if_recorded(self, lock_text: str) -> None:
        if self.is_recorded(lock_text):
            # Renamed first, so that a kill cannot leave half a result that passes for whole.
            discarded = self.result.with_suffix(".partial")
            self.result.rename(discarded)
            shutil.rmtree(discarded if self.steps() else self.folder)


def lock_text(project: Project) -> str:
    lock = project.workspace / "dvc.lock"
    return lock.read_text("utf-8") if lock.exists() else ""


def release_results(project: Project) -> None:
    """Drop the finished outputs that the workspace's `dvc.lock` now holds."""
    if finished := [state for state in RunState.all(project) if state.result.exists()]:
        recorded = lock_text(project)
        for state in finished:
            with if_free(project, state.lock_name) as free:
                if free:
                    state.release_if_recorded(recorded)
