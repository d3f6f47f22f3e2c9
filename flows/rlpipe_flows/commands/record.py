"""`rlpipe record`."""

import warnings
from contextlib import closing
from pathlib import Path

from rlpipe.files import file_digest
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.lifetime import stop_on_signals
from rlpipe_flows.policies import opened


def main(
    source: str,
    folder: Path,
    episodes: int,
    epsilon: float,
    seed: int | None,
    checkpoint: str | None,
    workspace_id: str | None,
) -> None:
    warnings.filterwarnings("ignore", module="gymnasium")
    monitor, place = ConsoleMonitor("record"), folder.resolve()
    with opened(source, seed, checkpoint, workspace_id) as (policy, path), closing(monitor.display):
        from rlpipe.demonstrations.recording import record

        stop_on_signals(monitor)
        about, env = {"policy_sha256": file_digest(path)}, policy.trusted_env()
        scores = record(policy, env, place, episodes, monitor, seed or 0, epsilon, about)
    print(
        f"Recorded {episodes:,} episodes ({scores['distinct_episodes']:,} distinct, "
        f"{episodes * scores['length_mean']:,.0f} steps, mean return {scores['return_mean']:.2f}) "
        f"in {folder}."
    )
