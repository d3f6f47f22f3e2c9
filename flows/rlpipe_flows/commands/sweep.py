"""`rlpipe sweep`."""

from rlpipe_flows.cluster.prerequisites import require_cluster
from rlpipe_flows.prefect_start import running_flows
from rlpipe_flows.project import Project
from rlpipe_flows.sweeps.definition import Definition


def main(name: str, ray_address: str | None) -> None:
    Definition(project := Project.find(), name)  # Its mistakes, before Prefect's slow start.
    if ray_address is not None:
        require_cluster(project, ray_address)
    with running_flows(project):
        from rlpipe_flows.sweeps.flow import sweep

        sweep(name, ray_address or "")
