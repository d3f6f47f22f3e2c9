"""`rlpipe ui`."""

import math
import os
import platform
import signal
from contextlib import closing, suppress

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json, value_digest, write_json
from rlpipe_flows.console import table_text
from rlpipe_flows.lifetime import take_children_along
from rlpipe_flows.loading import loading
from rlpipe_flows.locks import if_free
from rlpipe_flows.prefect_start import starting_prefect
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import team_server, tracking_uri
from rlpipe_flows.ui.addresses import HOST, free_port, mlflow_address, public
from rlpipe_flows.ui.services import Services, answers


def _start_prefect(services: Services, port: int) -> str:
    services.start(
        "prefect",
        "rlpipe_flows.ui.prefect_server",
        str(port),
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(services.project.state / "prefect" / "pages"),
    )
    return f"http://{HOST}:{port}"


def _start_mlflow(services: Services, port: int) -> str:
    with loading():
        from rlpipe_flows.tracking.store import Store

    Store(services.project)  # The server would create its database without our lock.
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--backend-store-uri", tracking_uri(services.project)]
    options += ["--default-artifact-root", (services.project.state / "artifacts").as_uri()]
    services.start(
        "mlflow", "mlflow", "server", *options, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
    )
    return f"http://{HOST}:{port}"


def _start(services: Services, prefect_port: int | None, mlflow_port: int | None) -> dict[str, str]:
    """Returns the addresses. A team's server takes the place of ours."""
    project, api = services.project, os.environ.get("PREFECT_API_URL")
    ports = free_port("prefect", prefect_port), free_port("mlflow", mlflow_port)
    # On a team's server, each checkout must get the runs that are meant for it.
    suffix = f"-{value_digest([platform.node(), str(project.root)])[:8]}" if api else ""
    with starting_prefect(project):
        prefect = public(api).removesuffix("/api") if api else _start_prefect(services, ports[0])
        mlflow = mlflow_address(project) if team_server() else _start_mlflow(services, ports[1])
        take_children_along()
        services.wait_until(lambda: bool(api) or answers(f"{prefect}/api/health"))
    (announcement := project.state / "deployment").unlink(missing_ok=True)
    arguments = "rlpipe_flows.ui.deployments", suffix, str(announcement)
    services.start("deployments", *arguments, PREFECT_API_URL=api or f"{prefect}/api")
    take_children_along()
    services.wait_until(announcement.exists)
    services.wait_until(lambda: bool(team_server()) or answers(f"{mlflow}/health"))
    return {
        "Prefect": f"{prefect}/deployments/deployment/{announcement.read_text()}/run",
        "MLflow": mlflow or "the store at MLFLOW_TRACKING_URI has no pages",
    }


def _shown(addresses: dict[str, str]) -> str:
    return table_text([[f"{name}:", address] for name, address in addresses.items()])


def main(prefect_port: int | None, mlflow_port: int | None) -> None:
    project = Project.find()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with if_free(project, "ui") as free, closing(Services(project)) as services:
        if not free:
            where = (
                f"\n{_shown(read_json(project.addresses))}" if project.addresses.exists() else ""
            )
            raise RlpipeError(f"`rlpipe ui` is already serving this project.{where}")
        project.addresses.unlink(missing_ok=True)
        print("Starting the servers.", flush=True)
        with suppress(KeyboardInterrupt):
            write_json(project.addresses, addresses := _start(services, prefect_port, mlflow_port))
            print(f"{_shown(addresses)}\nCtrl-C stops them.", flush=True)
            services.wait_until(lambda: False, math.inf)
        print("Stopping. Runs that were started here save a checkpoint.", flush=True)
