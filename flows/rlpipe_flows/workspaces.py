"""A workspace runs other parameters on the project's DVC cache, without touching params.yaml."""

import copy
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rlpipe.config.checks import check_params
from rlpipe.errors import ParamsError
from rlpipe.files import value_digest, write_text
from rlpipe.monitor import Monitor
from rlpipe.plan import Plan
from rlpipe_flows.locks import holding
from rlpipe_flows.params_file import parse_value, read_params, write_params
from rlpipe_flows.project import Project

_SECTIONS = ("env", "agent", "warmup", "train", "evaluate")


def _assign(values: Any, key: str, value: object) -> None:
    *parents, last = key.split(".")
    for name in parents:
        if values.get(name) is None:
            values[name] = {}
        if not isinstance(values := values[name], dict):
            raise ParamsError([f"--set {key}: {name} has no keys of its own"])
    values[last] = value


def _select(raw: Any, experiments: Sequence[str], seeds: Sequence[int]) -> None:
    if seeds:
        _assign(raw, "run.seeds", list(seeds))
    if experiments:
        _assign(raw, "run.experiments", list(experiments))
        transfer = raw["run"].get("transfer")
        for key in ("sources", "targets"):
            if isinstance(transfer, dict) and isinstance(transfer.get(key), list):
                transfer[key] = [name for name in transfer[key] if name in experiments]


def _override(raw: Any, text: str) -> None:
    key, equals, value = text.partition("=")
    if not (equals and (key := key.strip().lstrip("+"))):
        raise ParamsError([f"--set {text}: write KEY=VALUE"])
    if key.split(".")[0] not in _SECTIONS:
        _assign(raw, key, parse_value(value))
        return
    names = raw.get("run", {}).get("experiments") if isinstance(raw.get("run"), dict) else None
    for name in names if isinstance(names, list) else []:
        if isinstance(raw.get("experiments"), dict) and str(name) in raw["experiments"]:
            _assign(raw, f"experiments.{name}.{key}", parse_value(value))


def requested_params(
    project: Project, experiments: Sequence[str], seeds: Sequence[int], overrides: Sequence[str]
) -> Any | None:
    """The checked parameters of a request, or None if they are the project's own."""
    own, problems = read_params(project.params)
    raw = copy.deepcopy(own)
    if isinstance(raw, dict):
        _select(raw, experiments, seeds)
        for text in overrides:
            _override(raw, text)
    check_params(raw, project.root, problems)
    return None if raw == own else raw


def workspace_for(project: Project, raw: Any) -> Project:
    """Equal parameters share a workspace, so repeating a command carries on with it."""
    return project.within(value_digest(raw)[:8])


def lock_name(workspace_id: str | None) -> str:
    return f"workspace-{workspace_id or 'project'}"


def turn(project: Project, monitor: Monitor) -> AbstractContextManager[None]:
    """Runs in one workspace queue."""
    name = lock_name(project.workspace_id)
    return holding(project, name, monitor, "another run in this workspace")


def prepare(workspace: Project, raw: Any | None) -> None:
    """Create a workspace with `raw` as its parameters, or bring one up to date."""
    from dvc.repo import Repo

    with Repo(str(workspace.root)) as repo:
        cache = Path(repo.cache.legacy.path)
    if raw is not None:
        write_params(workspace.params, raw)
    shutil.copyfile(workspace.root / "dvc.yaml", workspace.workspace / "dvc.yaml")
    share_cache(workspace.workspace, cache)


def share_cache(folder: Path, cache: Path) -> None:
    """Make `folder` a DVC repository without git."""
    write_text(
        folder / ".dvc" / "config",
        "[core]\n    no_scm = true\n    analytics = false\n    check_update = false\n"
        f'[cache]\n    dir = "{cache.as_posix()}"\n',
    )


def place_results(workspace: Project, project: Project) -> None:
    """Copy results that changed no setting into the project's own `models/`."""
    theirs, plan = workspace.models, Plan.read(workspace.models.plan)
    folders = [theirs.probe(name).parent for name in plan.experiments]
    for run, seed in plan.seeded_runs():
        stages = ("train", "evaluate") if run.arm else ("warmup", "train", "evaluate")
        folders += [theirs.outputs(stage, run.name, seed) for stage in stages]
    for folder in folders:
        place = project.models.root / folder.relative_to(theirs.root)
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(folder, place)
