"""One trial: an ordinary pipeline run in a workspace, as far as its evaluation."""

import math
import shutil
from contextlib import suppress
from statistics import fmean
from typing import Any

from filelock import FileLock
from optuna.trial import TrialState

from rlpipe.errors import RlpipeError
from rlpipe.files import read_csv, read_json
from rlpipe_flows import workspaces
from rlpipe_flows.graph import Stage
from rlpipe_flows.locks import if_free
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result
from rlpipe_flows.run_state import RunState
from rlpipe_flows.runner import Runner
from rlpipe_flows.schedule import Schedule
from rlpipe_flows.site import Site
from rlpipe_flows.sweeps.definition import Definition
from rlpipe_flows.sweeps.records import Records
from rlpipe_flows.sweeps.search import Search, values_of

_OWN_FAULTS = ("training diverged", "params.yaml has", "of it for the replay", "offers more than")


class _PruningRunner(Runner):
    """Follows the validation of a trial's first seed. Its stages speak only in Prefect's logs."""

    def __init__(
        self, project: Project, site: Site, parent_run: str | None, trial: "TrialRun"
    ) -> None:
        super().__init__(project, site, parent_run)
        self.prefix, self.pruned_at = f"trial {trial.number} ", 0
        self._trial, self._returns = trial, dict[int, float]()

    def stopped(self) -> bool:
        return bool(self.pruned_at) or super().stopped()

    def say(self, text: str) -> None:
        pass

    def run(self, stage: Stage, *arguments: Any, **options: Any) -> bool:
        """Trials that need the same probe or warm-up take turns, so that only the first does it."""
        if not stage.name.startswith(("probe@", "warmup@")):
            return super().run(stage, *arguments, **options)
        with FileLock(self.project.lock_path(f"result-{self.graph.identify(stage)[0][:16]}")):
            return super().run(stage, *arguments, **options)

    def validated(self, stage: Stage, env_steps: int, score: float) -> None:
        definition, search, number = self._trial.definition, self._trial.search, self._trial.number
        job = ("train", definition.experiment, definition.settings.seeds[0])
        if stage.job() == job and not self.pruned_at:
            self._returns[env_steps] = score
            search.report(number, [x for _, x in sorted(self._returns.items())])
            steps = read_json(self.project.models.spec(*job))["train"]["steps"]
            if env_steps and search.is_weak(number, env_steps / steps):
                search.finish(number, TrialState.PRUNED, None, f"at step {env_steps:,}")
                self.pruned_at = env_steps


class TrialRun:
    def __init__(
        self, number: int, definition: Definition, search: Search, records: Records, site: Site
    ) -> None:
        self.number, self.definition, self._site = number, definition, site
        self.search, self._records = search, records
        self._workspace = definition.project.within(f"{search.id[:8]}-{number}")

    def run(self) -> None:
        """A trial that is interrupted, or fails for no fault of its settings, stays unfinished."""
        self.definition.require_unchanged()
        trial = self.search.trials()[self.number]
        parent_run = self._records.track(trial, running=True)
        try:
            with workspaces.turn(self._workspace, self._site.monitor):
                workspaces.prepare(self._workspace, self.definition.trial_params(values_of(trial)))
                runner = _PruningRunner(self._workspace, self._site, parent_run, self)
                try:
                    Schedule(runner).run(closing=False)
                except RlpipeError as error:
                    if not runner.stopped():
                        self._fail("\n".join(runner.failures.values()) or str(error))
                else:
                    if not runner.pruned_at:
                        self._score(parent_run)
                if self.search.trials()[self.number].state.is_finished():
                    self._free_disk()
        finally:
            self._records.track(self.search.trials()[self.number])

    def _fail(self, said: str) -> None:
        state = TrialState.FAIL if any(x in said for x in _OWN_FAULTS) else TrialState.RUNNING
        self.search.finish(self.number, state, None, said.replace("rlpipe: ", ""))

    def _score(self, parent_run: str | None) -> None:
        self.definition.require_unchanged()
        name, settings = self.definition.experiment, self.definition.settings
        results = [Result.of(self._workspace.models, name, seed) for seed in settings.seeds]
        for result in results:
            self._records.track_training(result, parent_run)
        rounds = read_csv(results[0].trained / "validation.csv")
        self.search.report(self.number, [row["return"] for row in rounds])
        score = fmean(result.scores[settings.metric] for result in results)
        if math.isfinite(score):
            self.search.finish(self.number, TrialState.COMPLETE, score)
        else:
            self.search.finish(self.number, TrialState.FAIL, None, f"its score is {score}")

    def _free_disk(self) -> None:
        """What finished stays in DVC's cache."""
        workspace, name = self._workspace, self.definition.experiment
        for seed in self.definition.settings.seeds:
            if (spec := workspace.models.spec("train", name, seed)).exists():
                for state in RunState.all(workspace, name, seed):
                    with suppress(FileNotFoundError):  # Another trial's may go at any time.
                        if state.about()["spec"] == read_json(spec):
                            with if_free(workspace, state.lock_name) as free:
                                if free:
                                    shutil.rmtree(state.folder)
        shutil.rmtree(workspace.workspace)
