"""`rlpipe run`."""

from rlpipe_flows.cluster.prerequisites import require_cluster
from rlpipe_flows.prefect_start import running_flows
from rlpipe_flows.project import Project
from rlpipe_flows.workspaces import requested_params


def main(
    experiments: list[str],
    seeds: list[int],
    overrides: list[str],
    workspace_id: str | None,
    ray_address: str | None,
) -> None:
    project = Project.find(workspace_id)
    requested_params(project, experiments, seeds, overrides)  # Before Prefect's slow start.
    if ray_address is not None:
        require_cluster(project, ray_address)
    with running_flows(project):
        from rlpipe_flows.pipeline import pipeline

        pipeline(experiments, seeds, overrides, workspace_id or "", ray_address or "")
