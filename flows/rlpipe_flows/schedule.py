"""The stages of one workspace as Prefect tasks."""

import json
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.states import Cancelled, Completed, State

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json
from rlpipe.plan import Plan
from rlpipe.stages.params import Needs
from rlpipe_flows.artifacts import TaskProgress
from rlpipe_flows.graph import call_dvc
from rlpipe_flows.runner import Runner

_CLOSING = ("report", "register")


@task(cache_policy=NO_CACHE, persist_result=False)
def _reproduce(schedule: "Schedule", name: str, current: bool) -> State[Any] | None:
    progress, runner = TaskProgress(name), schedule.runner
    rank = -len(schedule.downstream[name])  # What most stages wait for goes first.
    stage, needs, log = schedule.stages[name], schedule.needs.get(name), get_run_logger().info
    try:
        if not current and runner.run(stage, rank, needs, log, progress.update):
            progress.finish()
            return None
    except RlpipeError:
        if runner.stopped():
            return Cancelled()
        raise
    return Completed(name="Cached", message="DVC has this stage's result.")


class Schedule:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.stages = runner, {stage.name: stage for stage in runner.graph.stages}
        self.needs: dict[str, Needs] = {}
        self.downstream: dict[str, set[str]] = {name: set() for name in self.stages}
        for stage in reversed(self.stages.values()):
            for name in stage.upstream:
                self.downstream[name] |= {stage.name, *self.downstream[stage.name]}
        self._futures: dict[str, PrefectFuture[Any]] = {}
        self._changed: set[str] | None = None

    def run(self, closing: bool = True) -> None:
        """Without `closing`, nothing is reported or registered."""
        # What has changed is known only once `plan`, and then `resolve`, have written their files.
        self._run_phase(["plan"])
        self._run_phase([x for x in self.stages if "resolve" in {x, *self.downstream[x]}])
        self.needs = self._find_needs()
        self._run_phase([x for x in self.stages if closing or x not in _CLOSING])

    def _run_phase(self, names: list[str]) -> None:
        names = [name for name in names if name not in self._futures]
        stale = self._stale(names)
        if cluster := self.runner.site.cluster:
            for name in sorted(stale & self.needs.keys()):
                cluster.offers.request(name, self.needs[name])  # Refuses before any of them runs.
        for name in names:
            label = self.runner.prefix + name
            self._futures[name] = _reproduce.with_options(name=name, task_run_name=label).submit(
                self,
                name,
                name not in stale,
                return_state=False,
                wait_for=[self._futures[x] for x in self.stages[name].upstream],
            )
        for name in names:
            self._futures[name].wait()
        states = {name: self._futures[name].state for name in names}
        if not all(state.is_completed() for state in states.values()):
            failed = [name for name, x in states.items() if x.is_failed() or x.is_crashed()]
            for name in failed:
                if name not in self.runner.failures and not self.runner.stopped():
                    self.runner.failures[name] = text = f"{states[name].message!s:.400}"
                    self.runner.say(f"{name}: {text}")
            raise RlpipeError(f"failed: {', '.join(failed)}. What finished is kept.")

    def _stale(self, names: list[str]) -> set[str]:
        stages = map(self.stages.__getitem__, names)
        stale = {x.name for x in stages if x.always_runs or not any(x.outs.values())}
        if len(stale) < len(names):
            if self._changed is None:  # DVC's answer holds until a stage runs.
                status = call_dvc(self.runner.project, "status", "--json").splitlines()[-1]
                self._changed = set(json.loads(status))
            stale |= self._changed.intersection(names)
        if stale:
            self._changed = None
        return stale.union(*(self.downstream[name] for name in stale))

    def _find_needs(self) -> dict[str, Needs]:
        """Of the stages that play. An import only copies a file."""
        models = self.runner.project.models
        plan, training = Plan.read(models.plan), read_json(models.needs)
        experiments = {run.name: run.experiment for run in plan.runs}
        needs = {}
        for name, stage in self.stages.items():
            match stage.job():
                case ("train", run, _) if run not in plan.imports:
                    needs[name] = Needs(**training[experiments[run]])
                case ("warmup" | "evaluate", _, _):
                    needs[name] = Needs()
        return needs
