"""Throwaway projects, driven as a user would drive them. The tests use these too."""

import glob
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from rlpipe.files import read_json
from rlpipe.params import Json
from rlpipe_flows.params_file import write_params

_SHIELDED = ("MLFLOW_", "PREFECT_", "RLPIPE_", "DVC_", "GIT_")  # Never touch a team's servers.


class Scratch:
    def __init__(self, root: Path, scripts: Path | None = None) -> None:
        """`scripts` holds the `rlpipe` and `dvc` to use. Default: this interpreter's."""
        self.root = root
        self.variables = {k: x for k, x in os.environ.items() if not k.startswith(_SHIELDED)}
        self.variables |= {
            "PATH": f"{scripts or sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}",
            "DVC_NO_ANALYTICS": "1",
            "GIT_AUTHOR_NAME": "scratch",
            "GIT_COMMITTER_NAME": "scratch",
            "EMAIL": "scratch@localhost",
        }
        root.mkdir(parents=True, exist_ok=True)

    def init(self, params: Json) -> "Scratch":
        self.call("rlpipe", "init", ".")
        self.write(params)
        return self

    def write(self, params: Json) -> None:
        write_params(self.root / "params.yaml", params)

    def start(self, *command: str, **variables: str) -> "subprocess.Popen[str]":
        """The command, as the leader of a new process group."""
        return subprocess.Popen(
            command,
            cwd=self.root,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def call(self, *command: str, fails: bool = False, **variables: str) -> str:
        """The output of a command that must succeed, or must fail."""
        process = self.start(*command, **variables)
        output = process.communicate()[0]
        if bool(process.returncode) != fails:
            raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{output}")
        return output

    def path(self, stage: str, run: str, name: str = "", seed: int = 0) -> Path:
        return self.root / "models" / stage / run / str(seed) / name

    def metrics(self, stage: str, run: str, seed: int = 0) -> Any:
        return read_json(self.path(stage, run, "metrics.json", seed))

    def train_afresh(self, run: str) -> Any:
        """The metrics of a train stage that finds no earlier work."""
        for folder in (self.root / ".rlpipe" / "runs", self.path("train", run)):
            shutil.rmtree(folder, ignore_errors=True)
        self.call("rlpipe", "stage", "train", run, "0")
        return self.metrics("train", run)

    def checkpoints(self, run: str, pattern: str = "step-*.safetensors") -> list[Path]:
        """Files in a run's checkpoint folders, which a running stage may be changing."""
        found = glob.glob(f".rlpipe/runs/{run}/*/*/checkpoints/{pattern}", root_dir=self.root)
        return [self.root / name for name in sorted(found)]
