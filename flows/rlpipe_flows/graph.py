"""The pipeline as DVC sees it. `dvc.yaml` is the only definition of the graph."""

import os
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.cache import _get_stage_hash
from ruamel.yaml import YAML

from rlpipe.errors import RlpipeError
from rlpipe_flows.dvc_repair import repair
from rlpipe_flows.project import Project


@dataclass(frozen=True)
class Stage:
    name: str
    command: str
    upstream: list[str]
    always_runs: bool
    deps: dict[Path, str | None]
    """Each path with the MD5 that `dvc.lock` holds for it."""
    outs: dict[Path, str | None]

    def job(self) -> tuple[str, str, int] | None:
        """(kind, run, seed) of a stage that belongs to one seed of one run."""
        match self.command.split():
            case ["rlpipe", "stage", kind, run, seed]:
                return kind, run, int(seed)
        return None


class Graph:
    def __init__(self, project: Project) -> None:
        self.project, self._hashing = project, threading.Lock()
        repair(project.workspace)
        try:
            with Repo(str(project.workspace)) as repo:
                self.cache = Path(repo.cache.legacy.path)
                self.objects = repo.cache.local
                graph = repo.index.graph
                self._loaded = {x.name: x for x in repo.index.stages if self._is_ours(x)}
                found = {
                    stage.name: Stage(
                        stage.name,
                        str(stage.cmd),
                        [x.name for x in graph.successors(stage) if self._is_ours(x)],
                        stage.always_changed,
                        _hashes(x for x in stage.deps if not hasattr(x, "params")),
                        _hashes(stage.outs),
                    )
                    for stage in self._loaded.values()
                }
        except DvcException as error:
            raise RlpipeError(f"DVC cannot read the pipeline: {error}") from error
        order = TopologicalSorter({name: x.upstream for name, x in found.items()}).static_order()
        self.stages = [found[name] for name in order]

    def _is_ours(self, stage: Any) -> bool:
        return Path(stage.path) == self.project.workspace / "dvc.yaml"

    def identify(self, stage: Stage) -> tuple[str, dict[Path, str | None]]:
        """The stage's key in DVC's run cache, and the hashes of its inputs as they are now."""
        with self._hashing:
            (loaded := self._loaded[stage.name]).save_deps()
            return _get_stage_hash(loaded), _hashes(loaded.deps)

    def cached_bytes(self, md5: str | None) -> bytes | None:
        path = self.cache / "files" / "md5" / md5[:2] / md5[2:] if md5 else None
        return path.read_bytes() if path and path.exists() else None

    def cached_outputs(self, stage: Stage, deps: dict[Path, str | None]) -> dict[Path, str | None]:
        """The outputs of an earlier run of `stage` on `deps`, if DVC's run cache has one."""
        for path in self.cache.glob("runs/*/*/*"):
            text = path.read_text("utf-8")
            if stage.command in text and all(str(md5) in text for md5 in deps.values()):
                entry = YAML(typ="safe").load(text)
                if entry["cmd"] == stage.command:
                    return {self.project.workspace / x["path"]: x["md5"] for x in entry["outs"]}
        return {}


def _hashes(files: Any) -> dict[Path, str | None]:
    return {Path(file.fs_path): file.hash_info.value for file in files}


def start_dvc(project: Project, *arguments: str, **variables: str) -> "subprocess.Popen[str]":
    """DVC in the project's workspace, finding this installation's `rlpipe`."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return subprocess.Popen(
        [sys.executable, "-m", "dvc", "--wait-for-lock", *arguments],
        cwd=project.workspace,
        env=os.environ | project.environment() | {"PATH": path, "PYTHONUTF8": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def call_dvc(project: Project, *arguments: str) -> str:
    process = start_dvc(project, *arguments)
    output = process.communicate()[0]
    if process.returncode:
        raise RlpipeError(f"`dvc {' '.join(arguments)}` failed:\n{output.strip()}")
    return output


def reproduce(
    project: Project,
    stage: str,
    variables: dict[str, str],
    hear: Callable[[str], None],
    stopped: Callable[[], bool],
) -> bool:
    """Whether it succeeded. Stopping ends DVC; the stage then saves a checkpoint and follows."""

    def watch() -> None:
        while process.poll() is None and not stopped():
            time.sleep(0.2)
        process.terminate()

    with start_dvc(project, "repro", "--single-item", stage, **variables) as process:
        threading.Thread(target=watch, daemon=True).start()
        for line in process.stdout or ():
            hear(line.rstrip())
    return not process.returncode
