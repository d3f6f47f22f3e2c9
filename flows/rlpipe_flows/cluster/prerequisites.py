"""What can be refused before Prefect and Ray are started."""

import os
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
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "3")  # Of joining; Ray reads it on import.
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
    if os.environ.get("RAY_USE_TLS", "0") == "0" and not _speaks_grpc(parts.netloc):
        raise RlpipeError(
            f"what listens at {address} is not a Ray cluster. Give the port of `ray start --head` "
            "(6379 by default), and not the dashboard's."
        )


def _speaks_grpc(target: str) -> bool:
    import grpc

    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            grpc.channel_ready_future(channel).result(_CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            return False
    return True
