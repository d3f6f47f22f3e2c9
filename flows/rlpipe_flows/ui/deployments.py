"""The process that offers the pipeline in Prefect's UI, and starts the runs asked for there."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from rlpipe.errors import RlpipeError
from rlpipe.files import write_text
from rlpipe.params import dig
from rlpipe_flows.params_file import read_params
from rlpipe_flows.pipeline import pipeline
from rlpipe_flows.project import Project


def _catalogue(project: Project) -> list[str]:
    with suppress(RlpipeError, OSError):  # A run explains what is wrong with the file.
        if isinstance(experiments := dig(read_params(project.params)[0], ("experiments",)), dict):
            return list(map(str, experiments))
    return []


def _deployment(name: str, experiments: list[str]) -> RunnerDeployment:
    deployment = RunnerDeployment.from_flow(
        pipeline, name, entrypoint_type=EntrypointType.MODULE_PATH
    )
    deployment.description = (
        "Trains, evaluates and registers what `params.yaml` describes. **Custom run** chooses "
        "experiments, seeds and overrides. Cancelling saves checkpoints, and **Retry** resumes."
    )
    if experiments:
        deployment._parameter_openapi_schema.properties["experiments"]["items"]["enum"] = (
            experiments
        )
    return deployment


async def _serve(project: Project, name: str, announcement: Path) -> None:
    runner, offered = Runner(query_seconds=2, pause_on_shutdown=False), _catalogue(project)
    deployment_id = await runner.aadd_deployment(_deployment(name, offered))
    write_text(announcement, str(deployment_id))
    serving, edited = asyncio.create_task(runner.start()), None
    while not (await asyncio.wait([serving], timeout=2))[0]:
        with suppress(OSError):
            if edited != (edited := project.params.stat().st_mtime_ns):
                if offered != (offered := _catalogue(project)):
                    await _deployment(name, offered).aapply()
    await serving


if __name__ == "__main__":
    asyncio.run(_serve(Project.find(), sys.argv[1], Path(sys.argv[2])))
