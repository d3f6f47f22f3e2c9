"""Where the pages are."""

import errno
import socket

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import team_server

HOST = "127.0.0.1"
PORTS = {"prefect": 4200, "mlflow": 5000}


def free_port(server: str = "", asked: int | None = None) -> int:
    """The one asked for, or else the server's usual one, or else any."""
    for port in [asked] if asked else [PORTS.get(server, 0), 0]:
        try:
            with socket.create_server((HOST, port)) as trial:
                return trial.getsockname()[1]
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise RlpipeError(f"--{server}-port: {asked} is in use")


def mlflow_address(project: Project) -> str | None:
    """Where `rlpipe ui` last served it. None for a team's store that has no pages."""
    if team := team_server():
        return public(team) if team.startswith("http") else None
    if project.addresses.exists():
        return read_json(project.addresses)["MLflow"]
    return f"http://{HOST}:{PORTS['mlflow']}"


def public(address: str) -> str:
    """Without a user's name and password."""
    scheme, _, rest = address.rstrip("/").partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"
