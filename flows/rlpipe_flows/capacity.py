"""Refusing work that this machine cannot hold."""

import shutil
from pathlib import Path

import psutil

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json
from rlpipe.params import Json
from rlpipe.plan import Plan
from rlpipe.stages.params import Needs
from rlpipe_flows.console import size_text
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import folder_bytes


def total_memory() -> int:
    """The machine's memory, or the container's share of it."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else 2**63)


def require_memory(experiment: str, needs: Needs) -> None:
    if needs.memory_bytes > (memory := total_memory()):
        raise RlpipeError(
            f"experiments.{experiment} needs {size_text(needs.memory_bytes)} of memory, "
            f"{size_text(needs.replay_bytes)} of it for the replay, and this machine has "
            f"{size_text(memory)}. Lower agent.replay_capacity or the size of the frames."
        )


def require_room(project: Project, plan: Plan, resolved: dict[Path, Json]) -> None:
    """Check memory and disk for the runs that still have to be trained."""
    models = project.models
    outputs = kept = passing = 0
    for run, seed in plan.seeded_runs():
        record = models.outputs("train", run.name, seed) / "run.json"
        spec = resolved[models.spec("train", run.name, seed)]
        if record.exists() and read_json(record)["spec"] == spec:
            continue
        needs = Needs(**resolved[models.needs][run.experiment])
        require_memory(run.experiment, needs)
        outputs += 0 if run.arm else 2 * needs.warmup_bytes  # In models/ and in DVC's cache.
        written = folder_bytes(project.state / "runs" / run.name / str(seed))
        checkpoints = max(0, needs.checkpoint_bytes - written)
        if needs.keeps_checkpoints:
            kept += checkpoints
        else:
            passing = max(passing, checkpoints)
    wanted: dict[int, tuple[Path, int]] = {}
    project.state.mkdir(parents=True, exist_ok=True)
    for folder, size in ((project.workspace, outputs), (project.state, kept + passing)):
        device = folder.stat().st_dev
        wanted[device] = folder, size + wanted.get(device, (folder, 0))[1]
    for folder, size in wanted.values():
        if size > (free := shutil.disk_usage(folder).free):
            raise RlpipeError(
                f"this study needs {size_text(size)} on the disk of {folder}, which has "
                f"{size_text(free)} free (warm-ups {size_text(outputs)}, checkpoints "
                f"{size_text(kept + passing)}). Free some with `rlpipe clean`, set "
                "RLPIPE_STATE_DIR to a larger disk, or lower agent.replay_capacity."
            )
