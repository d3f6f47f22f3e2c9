"""A sweep as a Prefect flow. Importing it needs no Optuna."""

from typing import Any

from prefect import flow
from prefect.exceptions import CancelledRun
from prefect.states import Cancelled, State
from prefect.task_runners import ThreadPoolTaskRunner

from rlpipe_flows.loading import loading
from rlpipe_flows.locks import holding
from rlpipe_flows.pipeline import MOST_TASKS
from rlpipe_flows.project import Project
from rlpipe_flows.site import open_site
from rlpipe_flows.sweeps.definition import Definition


@flow(name="rlpipe-sweep", task_runner=ThreadPoolTaskRunner(max_workers=MOST_TASKS))
def sweep(name: str, ray_address: str = "") -> State[Any] | None:
    """Search an experiment's settings, and measure the best on fresh seeds.

    Args:
        name: An entry of `sweeps` in params.yaml.
        ray_address: A Ray cluster to train and evaluate on. Default: this machine.
    """
    definition = Definition(project := Project.find(), name)
    with loading():
        from rlpipe_flows.sweeps.sweeper import Sweeper

    try:
        with open_site(project, ray_address) as site:
            with holding(project, f"sweep-{name}", site.monitor, "another run of this sweep"):
                Sweeper(definition, site).run()
    except CancelledRun as error:
        return Cancelled(message=str(error))
    return None
