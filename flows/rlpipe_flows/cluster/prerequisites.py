"""What can be refused before Prefect and Ray are started."""

import socket
from urllib.parse import urlsplit

from rlpipe.errors import RlpipeError
from rlpipe_flows.extras import require_extra
from rlpipe_flows.project import Project

_CONNECT_SECONDS = 5


def require_cluster(project: Project, address: str) -> None:
    require_extra("--ray", "ray", "prefect_ray")
    from rlpipe_flows.cluster.remote import remote_settings

    remote_settings(project)
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme not in ("", "ray") or not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise RlpipeError(
            f"--ray: should be HOST:PORT, ray://HOST:PORT or auto; got '{address}'"
        ) from None
    try:  # Ray itself would keep trying for minutes.
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise RlpipeError(
            f"cannot reach a Ray cluster at {address}: {error}. `ray start --head` starts one."
        ) from None
