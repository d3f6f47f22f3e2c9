"""The pipeline as a Prefect flow, with a task for each DVC stage."""

from typing import Any

from prefect import flow, get_run_logger
from prefect.exceptions import CancelledRun
from prefect.states import Cancelled, State
from prefect.task_runners import ThreadPoolTaskRunner

from rlpipe_flows import workspaces
from rlpipe_flows.artifacts import publish_scores
from rlpipe_flows.project import Project
from rlpipe_flows.runner import Runner
from rlpipe_flows.schedule import Schedule
from rlpipe_flows.site import Site, open_site

MOST_TASKS = 256  # At once. Each is a thread that waits for its stage.


def build(project: Project, raw: Any | None, site: Site, parent_run: str | None = None) -> None:
    """The whole pipeline, in a workspace whose turn the caller holds."""
    if project.workspace_id:
        workspaces.prepare(project, raw)
        site.monitor.note(text := f"Workspace id: {project.workspace_id}")
        get_run_logger().info(text)
    Schedule(Runner(project, site, parent_run)).run()
    publish_scores(project)


@flow(name="rlpipe", task_runner=ThreadPoolTaskRunner(max_workers=MOST_TASKS))
def pipeline(
    experiments: list[str] = [],  # noqa: B006
    seeds: list[int] = [],  # noqa: B006
    overrides: list[str] = [],  # noqa: B006
    workspace_id: str = "",
    ray_address: str = "",
) -> State[Any] | None:
    """Build the project around the current folder, or a variation of it.

    Args:
        experiments: Default: those that `run` lists in params.yaml.
        seeds: Default: those that `run` lists.
        overrides: Each is KEY=VALUE, such as agent.lr=3e-4 for every experiment that runs, or
            experiments.pong.agent.lr=3e-4 for one. params.yaml stays as it is.
        workspace_id: Start from the parameters of an earlier run with overrides.
        ray_address: A Ray cluster to train and evaluate on. Default: this machine.
    """
    home = Project.find()
    project = Project.find(workspace_id or None)
    raw = workspaces.requested_params(project, experiments, seeds, overrides)
    if raw is not None:
        project = workspaces.workspace_for(project, raw)
    try:
        with open_site(project, ray_address) as site, workspaces.turn(project, site.monitor):
            build(project, raw, site)
            if project.workspace_id and not (overrides or workspace_id):
                with workspaces.turn(home, site.monitor):
                    workspaces.place_results(project, home)
                site.monitor.note("These results change no setting, so they are in models/ too.")
    except CancelledRun as error:
        return Cancelled(message=str(error))
    return None
