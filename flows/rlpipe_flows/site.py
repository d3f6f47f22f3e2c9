"""Where a flow run's stages go: this machine, and perhaps a Ray cluster."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun

from rlpipe.errors import RlpipeError
from rlpipe_flows.cluster.prerequisites import require_cluster
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.project import Project
from rlpipe_flows.reservations import Reservations

if TYPE_CHECKING:
    from rlpipe_flows.cluster.driver import Cluster

_CANCEL_POLL_SECONDS = 2


@dataclass
class Site:
    monitor: ConsoleMonitor = field(default_factory=ConsoleMonitor)
    reservations: Reservations = field(default_factory=Reservations)
    cluster: "Cluster | None" = None

    def stop(self) -> None:
        self.monitor.stop_requested = True

    def stopped(self) -> bool:
        return self.monitor.stop_requested


def _stop_if_cancelled(site: Site) -> None:
    """Prefect itself ends only the runs that a worker started."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    run_id, client = context.flow_run.id, get_client(sync_client=True)

    def watch() -> None:
        while not site.stopped():
            with suppress(Exception):  # A server that is away must not stop the training.
                state = client.read_flow_run(run_id).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    site.stop()
            time.sleep(_CANCEL_POLL_SECONDS)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def open_site(project: Project, ray_address: str) -> Iterator[Site]:
    """Leaving it stops every stage. A run that was cancelled raises `CancelledRun`."""
    site = Site()
    with closing(site.monitor.display), ExitStack() as stack:
        if ray_address:
            require_cluster(project, ray_address)
            from rlpipe_flows.cluster.driver import connect

            site.cluster = stack.enter_context(connect(project, ray_address, site.monitor))
        stack.callback(site.stop)
        _stop_if_cancelled(site)
        try:
            yield site
        except RlpipeError:
            if site.stopped():
                raise CancelledRun("The same command carries on from the checkpoints.") from None
            raise
