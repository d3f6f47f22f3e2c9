"""The driver's side of a Ray cluster: checking the nodes, and handing them stages."""

import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import ray
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.context import SettingsContext, TaskRunContext
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import State
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options
from prefect_ray.task_runners import PrefectRayFuture
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rlpipe.errors import RlpipeError
from rlpipe.monitor import Monitor
from rlpipe.params import Json
from rlpipe.stages.params import Needs
from rlpipe_flows.cluster import node
from rlpipe_flows.cluster.courier import Courier
from rlpipe_flows.cluster.job import Job, Terms
from rlpipe_flows.cluster.mailbox import Mailbox
from rlpipe_flows.cluster.offers import Offers
from rlpipe_flows.cluster.remote import Remote, remote_settings
from rlpipe_flows.console import NODE_PREFIX
from rlpipe_flows.graph import Graph
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import team_server

_NODE_DEATHS = 3  # That one stage survives.
_POLL_SECONDS = 0.5
_WATCH_SECONDS = 3
_STOP_SECONDS = 15
_INSPECTION_SECONDS = 120


def _is_not_the_stages_fault(_task: Any, _run: Any, state: State[Any]) -> bool:
    return not isinstance(state.data, node.StageFailed)


@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=3,
    retry_delay_seconds=[2, 10, 60],
    retry_condition_fn=_is_not_the_stages_fault,
)
def _work(terms: Terms, job: Job, mailbox: Any) -> None:
    node.work(terms, job, mailbox)


def _on(node_id: str) -> Json:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, False)}


def _working_nodes() -> list[Json]:
    return [x for x in ray.nodes() if x["Alive"] and x["Resources"].get("CPU")]


def _name(found: Json) -> str:
    return f"node {found['NodeID'][:8]} ({found['NodeManagerHostname']})"


def _tracking_variables() -> dict[str, str]:
    """A store on the driver's disk is of no use to a node."""
    if (team_server() or "file:").startswith(("file:", "sqlite:")):
        return {"MLFLOW_TRACKING_URI": ""}
    return {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}


class Cluster:
    def __init__(self, terms: Terms, remote: Remote, tasks: RayTaskRunner[Any]) -> None:
        self.remote, self._terms, self._tasks = remote, terms, tasks
        self._prefect: dict[Any, str] = {PREFECT_API_URL: str(get_client(sync_client=True).api_url)}
        self._running, self._changed = 0, threading.Condition()
        here = _on(ray.get_runtime_context().get_node_id())
        self._mailbox: Any = ray.remote(Mailbox).options(**here).remote()
        nodes = _working_nodes()
        self.offers = Offers([x["Resources"] for x in nodes], self._inspect(nodes))

    def _inspect(self, nodes: list[Json]) -> bool:
        """Whether they all see the driver's state folder."""
        if not nodes:
            raise RlpipeError("the Ray cluster has no node with a CPU")
        with temporary_settings(self._prefect):
            context = SettingsContext.get()
            assert context
            arguments = self._terms, context.serialize()
        inspect = ray.remote(node.inspect)
        answers = [inspect.options(**_on(x["NodeID"])).remote(*arguments) for x in nodes]
        shared = True
        for found, answer in zip(nodes, answers, strict=True):
            try:
                shared &= ray.get(answer, timeout=_INSPECTION_SECONDS)
            except RayError as error:
                cause: object = error.cause if isinstance(error, RayTaskError) else error
                if not isinstance(cause, RlpipeError):
                    last = str(cause).strip().rpartition("\n")[2]
                    cause = f"{last}. It needs the driver's Python, rlpipe and extras."
                raise RlpipeError(f"{_name(found)} cannot run stages: {cause}") from None
        return shared

    def courier(self, graph: Graph, orders: Orders) -> Courier:
        return Courier(self, graph, orders)

    def run(
        self, job: Job, needs: Needs, hear: Callable[[str], None], stopped: Callable[[], bool]
    ) -> bool:
        """Whether the stage succeeded. Ray starts it elsewhere if its node dies."""
        with self._counted():
            future = self._submit(job, needs)
            if not self._follow(job, future.wrapped_future, hear, stopped):
                ray.cancel(future.wrapped_future, force=True)
                return False
            try:
                future.result()
            except (RayError, RlpipeError) as error:
                if not isinstance(error, node.StageFailed):
                    hear(f"rlpipe: {error}")
                return False
            return True

    def _submit(self, job: Job, needs: Needs) -> PrefectRayFuture[None]:
        options = self.offers.request(job.stage, needs) | {"max_retries": _NODE_DEATHS}
        caller = TaskRunContext.get()
        assert caller
        with (
            caller.model_copy(update={"parameters": {}}),  # Prefect would pickle them along.
            temporary_settings(self._prefect),
            remote_options(**options),
        ):
            return self._tasks.submit(
                _work.with_options(name="on Ray", task_run_name=f"{job.stage} on Ray"),
                {"terms": self._terms, "job": job, "mailbox": self._mailbox},
            )

    def _follow(
        self, job: Job, result: Any, hear: Callable[[str], None], stopped: Callable[[], bool]
    ) -> bool:
        """Pass on the job's lines until it ends. False if it is not worth waiting for."""
        attempts, deadline = 0, None
        while True:
            ended = ray.wait([result], timeout=_POLL_SECONDS)[0]
            if stop := stopped():
                deadline = deadline or time.monotonic() + _STOP_SECONDS
            for line in ray.get(self._mailbox.take.remote(job.id, stop)):
                if line.startswith(NODE_PREFIX) and (attempts := attempts + 1) > 1:
                    hear("Trying again, since its node was lost or could not use the remote.")
                if self.offers.share_state or not stop:  # It would tell of a checkpoint.
                    hear(line)
            if ended:
                return True
            if deadline and (not attempts or time.monotonic() > deadline):
                return False

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Wait for stopped stages to save their checkpoints, and free the nodes' disks."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, _STOP_SECONDS + 5)
        with suppress(RayError, ConnectionError):
            tidy = ray.remote(node.tidy)
            tidied = [
                tidy.options(**_on(x["NodeID"])).remote(self._terms) for x in _working_nodes()
            ]
            ray.wait(tidied, num_returns=len(tidied), timeout=_STOP_SECONDS)


@contextmanager
def _watching_nodes(monitor: Monitor) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        known = {_name(x) for x in _working_nodes()}
        while not ended.wait(_WATCH_SECONDS):
            with suppress(RayError, ConnectionError):
                for lost in known - (alive := {_name(x) for x in _working_nodes()}):
                    monitor.note(f"Ray has lost {lost}. Its stages wait for room on another.")
                known = alive

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_WATCH_SECONDS)


def _join(address: str) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise RlpipeError(f"cannot join the Ray cluster at {address}: {error}") from None
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray's would exit before the checkpoints.


@contextmanager
def connect(project: Project, address: str, monitor: Monitor) -> Iterator[Cluster]:
    """Raises unless the remote and every node are ready."""
    (remote := Remote(remote_settings(project))).greet(answering=False)
    state = str(project.state) if os.environ.get("RLPIPE_STATE_DIR") else None
    terms = Terms(
        secrets.token_hex(8), node.installed_code(), remote.settings, _tracking_variables(), state
    )
    with ExitStack() as stack:
        if beacon := terms.beacon():
            beacon.parent.mkdir(parents=True, exist_ok=True)
            beacon.touch()
            stack.callback(beacon.unlink)
        if not ray.is_initialized():
            _join(address)
            stack.callback(ray.shutdown)
        cluster = Cluster(terms, remote, stack.enter_context(RayTaskRunner()))
        stack.callback(cluster.close)
        stack.enter_context(_watching_nodes(monitor))
        monitor.note(cluster.offers.summary())
        yield cluster
