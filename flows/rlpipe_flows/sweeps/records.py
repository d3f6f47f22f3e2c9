"""A sweep's study as a table and as nested MLflow runs. Both are views, written again at will."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException
from optuna.trial import FrozenTrial, TrialState

from rlpipe.files import value_digest, write_csv, write_json
from rlpipe.monitor import Monitor
from rlpipe.params import Json
from rlpipe_flows.results import Result
from rlpipe_flows.sweeps.definition import COMPARED, Definition
from rlpipe_flows.sweeps.search import Search, returns_of, values_of
from rlpipe_flows.tracking.registry import sync_run
from rlpipe_flows.tracking.store import PARENT_TAG, Store, TrackedRun

_VERSION = 1
# Ours, and MLflow's.
_STATES = {
    TrialState.COMPLETE: ("complete", "FINISHED"),
    TrialState.PRUNED: ("pruned", "KILLED"),
    TrialState.FAIL: ("failed", "FAILED"),
    TrialState.RUNNING: ("unfinished", "KILLED"),
}


def state_name(trial: FrozenTrial) -> str:
    return _STATES[trial.state][0]


class Records:
    def __init__(self, definition: Definition, search: Search, monitor: Monitor) -> None:
        self._definition, self._search, self._monitor = definition, search, monitor
        self.folder = definition.project.models.root / "sweeps" / definition.name
        self._store: Store | None = None
        self.run_id: str | None = None
        """MLflow's, for the whole sweep."""
        self._complained = False

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except MlflowException as error:
            if not self._complained:
                self._complained = True
                self._monitor.note(f"The sweep goes on without MLflow: {error.message}")

    def set_status(self, status: str, summary: Json | None = None) -> None:
        definition = self._definition
        with self._tolerating():
            self._store = self._store or Store(definition.project)
            tags = {"rlpipe.sweep": definition.name}
            name = f"sweep {definition.name}"
            space = {
                f"space.{key}": json.dumps(x.chosen())
                for key, x in definition.settings.space.items()
            }
            settings = definition.settings.model_dump(include={*COMPARED} - {"space"})
            with self._store.run_with_id(self._search.id, name, tags, settings | space) as run:
                self.run_id = run.id
                if summary:
                    self._log_summary(run, summary)
                run.set_status(status)

    def _log_summary(self, run: TrackedRun, summary: Json) -> None:
        for key in ("search_score", "final_score"):
            run.client.log_metric(run.id, key, summary[key], step=len(self._search.trials()))
        tags = {"best_trial": summary["trial"], "best_experiment": summary["experiment"]}
        run.client.log_batch(run.id, tags=[RunTag(key, json.dumps(x)) for key, x in tags.items()])

    def track(self, trial: FrozenTrial, running: bool = False) -> str | None:
        """Returns the id of the trial's MLflow run."""
        with self._tolerating():
            if self._store and self.run_id:
                own_id = value_digest([self._search.id, trial.number])[:32]
                tags = {PARENT_TAG: self.run_id, "rlpipe.sweep": self._definition.name}
                name = f"trial {trial.number}"
                with self._store.run_with_id(own_id, name, tags, values_of(trial)) as run:
                    self._update(run, trial, running)
                    return run.id
        return None

    def _update(self, run: TrackedRun, trial: FrozenTrial, running: bool) -> None:
        state, status = ("running", "RUNNING") if running else _STATES[trial.state]
        if run.run.data.tags.get("state") == state and trial.state.is_finished():
            return
        run.add_points(enumerate({"return_by_round": x} for x in returns_of(trial)))
        if (score := self._search.score(trial)) is not None:
            run.add_points([(0, {"score": score})])
        run.set_status(status)
        remark = trial.user_attrs.get("remark", "")[-2000:]
        run.client.log_batch(run.id, tags=[RunTag("state", state), RunTag("remark", remark)])

    def track_training(self, result: Result, trial_run: str | None) -> None:
        with self._tolerating():
            if self._store:
                with self._store.run(result.record, trial_run) as run:
                    sync_run(run, result, None, {})

    def write_table(self) -> None:
        """Settings are JSON, so that a spreadsheet takes none for a formula."""
        rows = [
            {"trial": x.number, "state": state_name(x), "score": self._search.score(x)}
            | {key: json.dumps(value) for key, value in values_of(x).items()}
            for x in self._search.trials()
        ]
        columns = ["trial", "state", "score", *self._definition.settings.space]
        write_csv(self.folder / "trials.csv", columns, rows)
        self.write_summary(None)

    def write_summary(self, best: Json | None) -> None:
        metric = self._definition.settings.metric
        write_json(
            self.folder / "summary.json", {"version": _VERSION, "metric": metric, "best": best}
        )
