"""`rlpipe stage`: what DVC runs."""

import sys
from pathlib import Path

from rlpipe.files import to_json
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project

_FORMAT_VERSION = 1  # Of the JSON and CSV files in a stage's folder.


def main(kind: str, name: str, seed: int) -> None:
    project = Project.find()
    if kind in ("resolve", "probe", "warmup", "train", "evaluate"):  # These run the user's code.
        sys.path.insert(0, str(project.root))
    if kind == "plan":
        from rlpipe.stages.plan import plan_files
        from rlpipe_flows.planning import plan_project

        _write(plan_files(plan_project(project), project.models))
    elif kind == "resolve":
        _resolve(project)
    elif kind == "report":
        from rlpipe_flows.report.stage import report

        report(project)
    elif kind == "register":
        from rlpipe_flows.tracking.stage import register

        register(project)
    else:
        from rlpipe_flows.env_stages import run_env_stage

        folder = run_env_stage(project, kind, name, seed)
        _write({folder / "extras" / "format.json": {"version": _FORMAT_VERSION}})


def _resolve(project: Project) -> None:
    from rlpipe.plan import Plan
    from rlpipe.stages.params import Probe
    from rlpipe.stages.resolve import resolve_files
    from rlpipe_flows.capacity import require_room

    models = project.models
    plan = Plan.read(models.plan)
    probes = {x: Probe.model_validate_json(models.probe(x).read_bytes()) for x in plan.experiments}
    files = resolve_files(plan, probes, models)
    if Orders.received().role != "driver":
        require_room(project, plan, files)
    _write(files)


def _write(files: dict[Path, dict]) -> None:
    # Not atomically: these are many, and DVC discards the outputs of a stage that did not finish.
    for path, value in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_json(value).encode())
