"""Starting Prefect, which reads its settings on import."""

import atexit
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from filelock import FileLock

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe_flows.lifetime import take_children_along
from rlpipe_flows.loading import loading
from rlpipe_flows.project import Project
from rlpipe_flows.ui.addresses import HOST, free_port, public
from rlpipe_flows.ui.services import Services, answers


@contextmanager
def starting_prefect(project: Project) -> Iterator[None]:
    """Settings that the user has made stay."""
    for name, value in {
        "PREFECT_HOME": str(project.state / "prefect"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",  # And not every site.
        "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    }.items():
        os.environ.setdefault(name, value)
    with FileLock(project.lock_path("prefect")):  # Two first starts would both create its database.
        yield


def _serve_privately(project: Project) -> Callable[[], None]:
    """Returns a way to wait for the server.

    Ctrl-C would kill Prefect's own temporary one, and the exit would then wait for it.
    """
    services, port = Services(project), free_port()
    address = os.environ["PREFECT_API_URL"] = f"http://{HOST}:{port}/api"
    services.start("prefect-private", "rlpipe_flows.ui.prefect_server", str(port), "private")
    take_children_along()
    atexit.register(services.close)  # By then, Prefect has sent its last events.
    return partial(services.wait_until, partial(answers, f"{address}/health"))


@contextmanager
def running_flows(project: Project) -> Iterator[None]:
    """For a command that calls a flow, on a team's server or else a private one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with starting_prefect(project):
        wait = None if os.environ.get("PREFECT_API_URL") else _serve_privately(project)
        with loading():  # Meanwhile.
            from prefect.client.orchestration import get_client
            from prefect.exceptions import CancelledRun, TerminationSignal

            import rlpipe_flows.pipeline  # noqa: F401

        if wait:
            wait()
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise RlpipeError(f"cannot reach Prefect at {public(str(client.api_url))}: {error}")
    try:
        yield
    except CancelledRun:
        raise Interrupted("cancelled in Prefect. The same command carries on.") from None
    except TerminationSignal:
        raise KeyboardInterrupt from None
