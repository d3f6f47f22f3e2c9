"""`rlpipe record`."""

import re
import warnings
from contextlib import chdir, closing, suppress
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.lifetime import stop_on_signals
from rlpipe_flows.project import Project


def main(
    source: str, folder: Path, episodes: int, epsilon: float, seed: int, workspace_id: str | None
) -> None:
    if not 1 <= episodes <= 1_000_000:
        raise RlpipeError(f"--episodes: should be from 1 to 1,000,000; got {episodes}")
    if not 0 <= epsilon <= 1:
        raise RlpipeError(f"--epsilon: should be from 0 to 1; got {epsilon}")
    root = Path.cwd()
    with suppress(RlpipeError):  # A policy file needs no project.
        root = Project.find().root
    if re.fullmatch(r"[\w-]+", source) and not Path(source).exists():
        trained = Project.find(workspace_id).models.outputs("train", source, seed)
        if not trained.exists():
            raise RlpipeError(f"there is no file {source}, and no such run with seed {seed}")
        source = str(trained)

    import torch

    from rlpipe.demonstrations.recording import record
    from rlpipe.policy import load_policy
    from rlpipe.policy_files import located

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="gymnasium")
    monitor, place = ConsoleMonitor("record"), folder.resolve()
    stop_on_signals(monitor)
    # An environment's modules and relative paths start at the project.
    with closing(monitor.display), located(source, Path.cwd()) as path, chdir(root):
        policy, about = load_policy(path), {"policy_sha256": file_digest(path)}
        scores = record(
            policy, policy.trusted_env(), place, episodes, monitor, seed, epsilon, about
        )
    print(
        f"Recorded {episodes:,} episodes ({scores['distinct_episodes']:,} distinct, "
        f"{episodes * scores['length_mean']:,.0f} steps, mean return {scores['return_mean']:.2f}) "
        f"in {folder}."
    )
