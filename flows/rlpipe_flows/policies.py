"""The policy that a command line names."""

import re
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rlpipe.errors import RlpipeError, suggestion
from rlpipe.layout import POLICY_FILE, POLICY_FILES, checkpoint_step, list_checkpoints
from rlpipe.policy_files import located
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result
from rlpipe_flows.run_state import RunState

if TYPE_CHECKING:
    from rlpipe.policy import Policy

ASK = "?"
"""For `checkpoint`: choose from a list."""


def _runs(project: Project) -> dict[tuple[str, int], float]:
    """Each run and seed that has a policy, with when it last got one."""
    found = [(x.parts[-3:-1], x) for x in project.models.root.glob(f"train/*/*/{POLICY_FILE}")]
    for state in RunState.all(project):
        found += [(state.folder.parts[-3:-1], x) for x in list_checkpoints(state.policies)[-1:]]
    dated = sorted((path.stat().st_mtime, run, int(seed)) for (run, seed), path in found)
    return {(run, seed): time for time, run, seed in dated}


def _choices(project: Project, run: str, seed: int) -> dict[str, Path]:
    """A finished run's policies, or else the checkpoints of the latest attempt at it."""
    trained = project.models.outputs("train", run, seed)
    if (trained / POLICY_FILE).exists():
        kept = list_checkpoints(trained / "extras" / "checkpoints")
        finals = {name: trained / file for name, file in reversed(POLICY_FILES.items())}
    else:
        attempts = filter(
            None, (list_checkpoints(x.policies) for x in RunState.all(project, run, seed))
        )
        kept = max(attempts, key=lambda paths: paths[-1].stat().st_mtime)
        finals = {"last": kept[-1]}
    return {str(checkpoint_step(path)): path for path in kept} | finals


def _of_run(project: Project, run: str | None, seed: int | None, checkpoint: str | None) -> Path:
    runs = _runs(project)
    if not (fitting := [x for x in runs if run in (None, x[0]) and seed in (None, x[1])]):
        known = {name for name, _ in runs}
        hint = suggestion(run, known) if run and run not in known else ""
        listed = ", ".join(f"{name} seed {number}" for name, number in sorted(runs)) or "none"
        wanted = (f" {run}" if run else "") + f" with seed {seed}" * (seed is not None)
        raise RlpipeError(f"there is no trained run{wanted}.{hint or f' There is: {listed}.'}")
    run, seed = min(fitting) if run else max(fitting, key=runs.__getitem__)
    choices, result = _choices(project, run, seed), Result.of(project.models, run, seed)
    listed = ", ".join(choices)
    if checkpoint == ASK and sys.stdin.isatty():
        checkpoint = input(f"Checkpoints of {run} seed {seed}: {listed}\nWhich? ")
    checkpoint = checkpoint or (result.scores["policy"] if result.is_whole() else "last")
    if not (path := choices.get(re.sub(r"[\s,_]", "", checkpoint).lower())):
        raise RlpipeError(f"--checkpoint: choose one of {run} seed {seed}'s: {listed}")
    print(f"Using {project.shown(path)}")
    return path


@contextmanager
def opened(
    source: str | None, seed: int | None, checkpoint: str | None, workspace_id: str | None
) -> Iterator[tuple["Policy", Path]]:
    """The policy and its file, from within the project, where its modules and data are.

    `source` is a run, a file or a URI; without one, it is the run that trained last. A named run's
    seed is its lowest, unless one is given.
    """
    root = Path.cwd()
    with suppress(RlpipeError):  # A policy file needs no project.
        root = Project.find().root
    is_name = source and re.fullmatch(r"[\w-]+", source)
    if not source or (
        is_name and not Path(source).is_file() and not Path(source, POLICY_FILE).exists()
    ):
        source = str(_of_run(Project.find(workspace_id), source, seed, checkpoint))
    elif checkpoint:
        raise RlpipeError(f"--checkpoint: needs a run's name, and {source} is a single policy")

    import torch

    from rlpipe.policy import load_policy

    torch.set_num_threads(1)
    with located(source, Path.cwd()) as path, chdir(root):
        yield load_policy(path), path
