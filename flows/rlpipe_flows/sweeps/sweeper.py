"""Running a sweep's trials side by side, and then its winner."""

import json
import math
import textwrap
from collections import Counter
from statistics import fmean
from typing import Any

from optuna.trial import FrozenTrial, TrialState
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, as_completed
from prefect.states import Completed, Failed, State
from prefect.transactions import CommitMode, transaction

from rlpipe.errors import RlpipeError
from rlpipe.machine import usable_cores
from rlpipe_flows import workspaces
from rlpipe_flows.console import table_text
from rlpipe_flows.params_file import params_text
from rlpipe_flows.pipeline import build
from rlpipe_flows.results import Result
from rlpipe_flows.site import Site
from rlpipe_flows.sweeps.definition import Definition
from rlpipe_flows.sweeps.records import Records, state_name
from rlpipe_flows.sweeps.search import Search, values_of
from rlpipe_flows.sweeps.trial import TrialRun

_MOST_ERRORS = 3  # Trials that break for no fault of their settings, before the sweep gives up.
_MOST_PARALLEL = 64
_TRIALS_SHOWN = 5
_ENDINGS = {
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed:",
    TrialState.RUNNING: "broke, and stays unfinished:",
}


@task(name="trial", cache_policy=NO_CACHE, persist_result=False)
def _try(run: TrialRun) -> State[Any]:
    with transaction(commit_mode=CommitMode.EAGER):  # Or a failure would "roll back" its stages.
        run.run()
    trial = run.search.trials()[run.number]
    kind = Completed if trial.state in (TrialState.COMPLETE, TrialState.PRUNED) else Failed
    return kind(name=state_name(trial).capitalize(), message=trial.user_attrs.get("remark"))


class Sweeper:
    def __init__(self, definition: Definition, site: Site) -> None:
        self._definition, self._site, self._settings = definition, site, definition.settings
        if not (path := definition.study).exists() and any(path.parent.glob("*.db")):
            self._say(
                "The space, the experiment or its code has changed, so the search starts anew."
            )
        self._search = Search(path, definition.name, self._settings, definition.whole)
        self._records = Records(definition, self._search, site.monitor)

    def _say(self, text: str) -> None:
        self._site.monitor.note(text)
        get_run_logger().info(text)

    def run(self) -> None:
        self._records.set_status("RUNNING")
        try:
            self._run_trials()
            self._measure_winner()
        except BaseException as error:
            failed = isinstance(error, Exception) and not self._site.stopped()
            self._records.set_status("FAILED" if failed else "KILLED")
            raise

    def _parallel(self) -> int:
        cores = cluster.offers.total("CPU") if (cluster := self._site.cluster) else usable_cores()
        fitting = math.ceil(cores / len(self._settings.seeds))
        # Trials that start together cannot learn from each other.
        return min(fitting, math.ceil(self._settings.trials / 3), _MOST_PARALLEL)

    def _run_trials(self) -> None:
        search, site, lanes = self._search, self._site, self._settings.parallel or self._parallel()
        waiting = search.unfinished()
        done = [x for x in search.trials() if x.state.is_finished()]
        self._say(
            f"{len(done)} of {self._settings.trials} trials are done; running {lanes} at a time."
        )
        for trial in done:
            self._records.track(trial)
        running: dict[PrefectFuture[Any], int] = {}
        errors = 0
        while True:
            while len(running) < lanes and errors < _MOST_ERRORS and not site.stopped():
                if (number := waiting.pop(0) if waiting else search.propose()) is None:
                    break
                run = TrialRun(number, self._definition, search, self._records, site)
                named = _try.with_options(task_run_name=f"trial {number}")
                running[named.submit(run)] = number
            self._records.write_table()
            if not running:
                break
            number = running.pop(future := next(as_completed(list(running))))
            if isinstance(error := future.result(raise_on_failure=False), RlpipeError | OSError):
                raise error
            trial = search.trials()[number]
            if trial.state.is_finished() or not site.stopped():
                errors += not trial.state.is_finished()
                self._say(self._outcome(trial, future.state))
        site.monitor.check_stop()
        if errors >= _MOST_ERRORS:
            raise RlpipeError(f"{errors} trials broke. The same command tries them again.")

    def _outcome(self, trial: FrozenTrial, state: State[Any]) -> str:
        values = " ".join(f"{key}={json.dumps(x)}" for key, x in values_of(trial).items())
        if (score := self._search.score(trial)) is not None:
            return f"trial {trial.number}, {values}: {score:,.6g}"
        what = _ENDINGS[trial.state]
        return f"trial {trial.number}, {values}: {what} {state.message or ''}"

    def _measure_winner(self) -> None:
        definition, settings, site = self._definition, self._settings, self._site
        if not (ranked := self._search.ranked()):
            raise RlpipeError("no trial reached a score; each is explained above")
        self._say(f"\n{self._leaders(ranked)}\n")
        values = values_of(best := ranked[0])
        self._say(f"Training trial {best.number}'s settings on seeds {settings.final_seeds}.")
        raw = definition.final_params(values)
        workspace = workspaces.workspace_for(definition.project, raw)
        with workspaces.turn(workspace, site.monitor):
            build(workspace, raw, site, self._records.run_id)
            results = (
                Result.of(workspace.models, definition.winner, x) for x in settings.final_seeds
            )
            scores = [result.scores[settings.metric] for result in results]
        summary = {
            "trial": best.number,
            "experiment": definition.winning_experiment(values),
            "search_score": self._search.score(best),
            "final_seeds": settings.final_seeds,
            "final_scores": scores,
            "final_score": fmean(scores),
            "workspace": workspace.workspace_id,
        }
        self._records.write_summary(summary)
        self._records.set_status("FINISHED", summary)
        self._say(
            f"\nOn fresh seeds, {settings.metric} is {summary['final_score']:,.6g} "
            f"({', '.join(f'{x:,.6g}' for x in scores)}); in the search it was "
            f"{summary['search_score']:,.6g}. Paste this under `experiments`:\n\n"
            + textwrap.indent(params_text(summary["experiment"]), "  ")
        )

    def _leaders(self, ranked: list[FrozenTrial]) -> str:
        rows = [["trial", self._settings.metric, *self._settings.space]]
        for trial in ranked[:_TRIALS_SHOWN]:
            values = (json.dumps(values_of(trial)[key]) for key in self._settings.space)
            rows.append([str(trial.number), f"{self._search.score(trial):,.6g}", *values])
        counts = Counter(map(state_name, self._search.trials()))
        table = self._definition.project.shown(self._records.folder / "trials.csv")
        tally = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
        return f"{table_text(rows)}\n{tally}; all are in {table}."
