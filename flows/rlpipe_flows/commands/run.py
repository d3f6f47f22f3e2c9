"""`rlpipe run`."""

import os
import signal

from filelock import FileLock

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe_flows.lifetime import take_children_along
from rlpipe_flows.loading import loading
from rlpipe_flows.prefect_settings import configure_prefect
from rlpipe_flows.project import Project
from rlpipe_flows.workspaces import requested_params


def main(
    experiments: list[str], seeds: list[int], overrides: list[str], workspace_id: str | None
) -> None:
    project = Project.find(workspace_id)
    requested_params(project, experiments, seeds, overrides)  # Before Prefect's slow start.
    configure_prefect(project)
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with FileLock(project.lock_path("prefect")):  # Two first starts would both create its database.
        with loading():
            from prefect.client.orchestration import get_client
            from prefect.exceptions import CancelledRun, TerminationSignal

            from rlpipe_flows.pipeline import pipeline

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise RlpipeError(f"cannot reach Prefect at {client.api_url}: {error}")
        take_children_along()  # Prefect's private server.
    try:
        pipeline(experiments, seeds, overrides, workspace_id or "")
    except CancelledRun:
        raise Interrupted("cancelled in Prefect. The same command carries on.") from None
    except TerminationSignal:
        raise KeyboardInterrupt from None
