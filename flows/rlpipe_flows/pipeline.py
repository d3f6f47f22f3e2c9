"""The pipeline as a Prefect flow, with a task for each DVC stage."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture
from prefect.states import Cancelled, Completed, State
from prefect.task_runners import ThreadPoolTaskRunner

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json
from rlpipe.plan import Plan
from rlpipe.stages.params import Needs
from rlpipe_flows import workspaces
from rlpipe_flows.artifacts import TaskProgress, publish_scores
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.graph import Graph, Stage, call_dvc
from rlpipe_flows.project import Project
from rlpipe_flows.runner import Runner

_CANCEL_POLL_SECONDS = 2


@task(cache_policy=NO_CACHE, persist_result=False)
def _reproduce(
    runner: Runner, name: str, current: bool, rank: int, cores: int, memory: int
) -> State[Any] | None:
    progress = TaskProgress(name)
    if not current and runner.run(
        name, rank, cores, memory, get_run_logger().info, progress.update
    ):
        progress.finish()
        return None
    return Completed(name="Cached", message="DVC has this stage's result.")


class _Schedule:
    def __init__(self, project: Project, runner: Runner) -> None:
        self.project, self.runner = project, runner
        self.stages = Graph(project).stages
        self.futures: dict[str, PrefectFuture[Any]] = {}
        self._changed: set[str] | None = None
        self.downstream: dict[str, set[str]] = {stage.name: set() for stage in self.stages}
        for stage in reversed(self.stages):
            for name in stage.upstream:
                self.downstream[name] |= {stage.name, *self.downstream[stage.name]}

    def run(self) -> None:
        # What has changed is known only once `plan`, and then `resolve`, have written their files.
        self._run_phase([x for x in self.stages if x.name == "plan"], ask_dvc=False)
        self._run_phase([x for x in self.stages if "resolve" in {x.name, *self.downstream[x.name]}])
        self._run_phase(self.stages)

    def _run_phase(self, stages: list[Stage], ask_dvc: bool = True) -> None:
        stages = [stage for stage in stages if stage.name not in self.futures]
        stale = {stage.name for stage in stages}
        if ask_dvc:
            stale &= self._changed_stages()
        for name in list(stale):
            stale |= self.downstream[name]
        if stale:
            self._changed = None
        demands = self._demands() if "resolve" in self.futures else {}
        for stage in stages:
            job = stage.job()
            cores, memory = demands.get(job[1], (1, 0)) if job and job[0] == "train" else (1, 0)
            rank = -len(self.downstream[stage.name])  # What most stages wait for goes first.
            named = _reproduce.with_options(name=stage.name, task_run_name=stage.name)
            self.futures[stage.name] = named.submit(
                self.runner,
                stage.name,
                stage.name not in stale,
                rank,
                cores,
                memory,
                return_state=False,
                wait_for=[self.futures[name] for name in stage.upstream],
            )
        for stage in stages:
            self.futures[stage.name].wait()
        states = {stage.name: self.futures[stage.name].state for stage in stages}
        if not all(state.is_completed() for state in states.values()):
            failed = [name for name, x in states.items() if x.is_failed() or x.is_crashed()]
            raise RlpipeError(f"failed: {', '.join(failed)}. What finished is kept.")

    def _changed_stages(self) -> set[str]:
        """DVC's answer holds until a stage runs."""
        if self._changed is None:
            status = call_dvc(self.project, "status", "--json").splitlines()[-1]
            self._changed = set(json.loads(status))
        return self._changed

    def _demands(self) -> dict[str, tuple[int, int]]:
        """Cores and memory for training each run."""
        models = self.project.models
        needs = {name: Needs(**values) for name, values in read_json(models.needs).items()}
        return {
            run.name: (needs[run.experiment].threads, needs[run.experiment].memory_bytes)
            for run in Plan.read(models.plan).runs
        }


@contextmanager
def _stopping_if_cancelled(runner: Runner) -> Iterator[threading.Event]:
    """Prefect itself ends only the runs that a worker started."""
    context, cancelled, ended = FlowRunContext.get(), threading.Event(), threading.Event()
    assert context and context.flow_run
    run_id, client = context.flow_run.id, get_client(sync_client=True)

    def watch() -> None:
        while not ended.wait(_CANCEL_POLL_SECONDS):
            with suppress(Exception):  # A server that is away must not stop the training.
                state = client.read_flow_run(run_id).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    cancelled.set()
                    runner.stop()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield cancelled
    finally:
        ended.set()
        runner.stop()


@flow(name="rlpipe", task_runner=ThreadPoolTaskRunner(max_workers=256))
def pipeline(
    experiments: list[str] = [],  # noqa: B006
    seeds: list[int] = [],  # noqa: B006
    overrides: list[str] = [],  # noqa: B006
    workspace_id: str = "",
) -> State[Any] | None:
    """Build the project around the current folder, or a variation of it.

    Args:
        experiments: Default: those that `run` lists in params.yaml.
        seeds: Default: those that `run` lists.
        overrides: Each is KEY=VALUE, such as agent.lr=3e-4 for every experiment that runs, or
            experiments.pong.agent.lr=3e-4 for one. params.yaml stays as it is.
        workspace_id: Start from the parameters of an earlier run with overrides.
    """
    home = Project.find()
    project = Project.find(workspace_id or None)
    raw = workspaces.requested_params(project, experiments, seeds, overrides)
    if raw is not None:
        project = workspaces.workspace_for(project, raw)
    monitor = ConsoleMonitor()
    with closing(monitor.display), workspaces.turn(project, monitor):
        if project.workspace_id:
            workspaces.prepare(project, raw)
            monitor.note(text := f"Workspace id: {project.workspace_id}")
            get_run_logger().info(text)
        runner = Runner(project, monitor.display)
        with _stopping_if_cancelled(runner) as cancelled:
            try:
                _Schedule(project, runner).run()
            except RlpipeError:
                if cancelled.is_set():
                    return Cancelled(message="The same command carries on from the checkpoints.")
                raise
        publish_scores(project)
        if project.workspace_id and not (overrides or workspace_id):
            with workspaces.turn(home, monitor):
                workspaces.place_results(project, home)
            monitor.note("These results change no setting, so they are in models/ too.")
    return None
