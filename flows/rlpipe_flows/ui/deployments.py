"""The process that offers the flows in Prefect's UI, and starts the runs asked for there."""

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
from rlpipe_flows.sweeps.flow import sweep


def _catalogue(project: Project) -> dict[str, list[str]]:
    """The names of the experiments and of the sweeps."""
    raw = None
    with suppress(RlpipeError, OSError):  # A run explains what is wrong with the file.
        raw = read_params(project.params)[0]
    sections = {key: dig(raw, (key,)) for key in ("experiments", "sweeps")}
    return {key: [*map(str, x)] if isinstance(x, dict) else [] for key, x in sections.items()}


def _deployments(suffix: str, catalogue: dict[str, list[str]]) -> list[RunnerDeployment]:
    run, search = (
        RunnerDeployment.from_flow(flow, x, entrypoint_type=EntrypointType.MODULE_PATH)
        for flow, x in ((pipeline, f"run{suffix}"), (sweep, f"sweep{suffix}"))
    )
    resuming = "Cancelling saves checkpoints, and **Retry** resumes."
    run.description = (
        "Trains, evaluates and registers what `params.yaml` describes. **Custom run** chooses "
        f"experiments, seeds and overrides. {resuming}"
    )
    search.description = f"Runs one of the `sweeps` in `params.yaml`. {resuming}"
    for field, names in (
        (
            run._parameter_openapi_schema.properties["experiments"]["items"],
            catalogue["experiments"],
        ),
        (search._parameter_openapi_schema.properties["name"], catalogue["sweeps"]),
    ):
        if names:
            field["enum"] = names
    return [run, search]


async def _serve(project: Project, suffix: str, announcement: Path) -> None:
    runner, offered = Runner(query_seconds=2, pause_on_shutdown=False), _catalogue(project)
    ids = [await runner.aadd_deployment(x) for x in _deployments(suffix, offered)]
    write_text(announcement, str(ids[0]))
    serving, edited = asyncio.create_task(runner.start()), None
    while not (await asyncio.wait([serving], timeout=2))[0]:
        with suppress(OSError):
            if edited != (edited := project.params.stat().st_mtime_ns):
                if offered != (offered := _catalogue(project)):
                    for deployment in _deployments(suffix, offered):
                        await deployment.aapply()
    await serving


if __name__ == "__main__":
    asyncio.run(_serve(Project.find(), sys.argv[1], Path(sys.argv[2])))
