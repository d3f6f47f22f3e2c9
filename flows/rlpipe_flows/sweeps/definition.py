"""A sweep of params.yaml, checked, and the parameters of its runs."""

import json
from collections.abc import Iterator
from typing import Any

from rlpipe.config.checks import check_params
from rlpipe.config.params import Experiment, only
from rlpipe.config.sweeps import WINNER_SUFFIX
from rlpipe.errors import ParamsError, RlpipeError, suggestion
from rlpipe.files import value_digest
from rlpipe.params import Json, deep_merge, dig, nested
from rlpipe.sources import Sources
from rlpipe_flows.differences import differences
from rlpipe_flows.extras import require_extra
from rlpipe_flows.params_file import read_params
from rlpipe_flows.project import Project

COMPARED = ("experiment", "space", "seeds", "metric", "minimize")  # The rest may change midway.
_METRICS = ("return_mean", "return_min", "return_max", "return_std", "length_mean")


class Definition:
    """Later edits of params.yaml do not reach it."""

    def __init__(self, project: Project, name: str) -> None:
        require_extra("a sweep", "sweep", "optuna")
        raw, problems = read_params(project.params)
        sweeps = check_params(raw, project.root, problems).sweeps
        if name not in sweeps:
            hint = suggestion(name, sweeps) or f" There is: {', '.join(sweeps) or 'none'}"
            raise RlpipeError(f"'{name}' is not under `sweeps` in params.yaml.{hint}")
        self.project, self.name, self.winner = project, name, name + WINNER_SUFFIX
        self.settings, self._catalogue = sweeps[name], raw["experiments"]
        self.experiment = self.settings.experiment
        config = check_params(only(self._catalogue, self.experiment), project.root)
        if config.imports:
            raise ParamsError([f"sweeps.{name}.experiment: is imported, so nothing is trained"])
        base = config.experiments[self.experiment]
        self._base = _for_trials(base.chosen())
        self.whole: set[str] = set()
        """The ranges whose settings take whole numbers."""
        if problems := [*self._metric_problems(base), *self._space_problems()]:
            raise ParamsError(f"sweeps.{name}.{text}" for text in problems)
        check_params(self.final_params({}), project.root)
        self.identity = self._identify()
        """All that must stay the same for two trials' scores to compare."""
        self.study = project.state / "sweeps" / name / f"{value_digest(self.identity)[:16]}.db"

    def _metric_problems(self, base: Experiment[Any]) -> Iterator[str]:
        known = [*_METRICS, *(f"info_{x}_{y}" for x in base.evaluate.info for y in ("mean", "std"))]
        if self.settings.metric not in known:
            yield f"metric: should be one of {', '.join(known)}"

    def _space_problems(self) -> Iterator[str]:
        """Tries each choice and both ends of each range.

        A value that fails only in some company is left for its trial to report.
        """
        space = self.settings.space
        ends = {key: x.choices or [x.low, x.high] for key, x in space.items()}
        companies = [*({key: x[side] for key, x in ends.items()} for side in (0, -1)), {}]
        for key, values in ends.items():
            kinds = set()
            for value in values:
                for company in companies:
                    if isinstance(found := self._try(company | {key: value}), dict):
                        kinds.add(type(dig(found, tuple(key.split(".")))))
                        break
                else:
                    yield from (f"space.{key}: with {json.dumps(value)}, {x}" for x in found)
                    break
            if kinds == {int} and not space[key].choices:
                self.whole.add(key)

    def _try(self, values: Json) -> Json | list[str]:
        """The checked experiment, or what is wrong with it."""
        try:
            config = check_params(self.trial_params(values), self.project.root)
        except ParamsError as error:
            return [x.removeprefix(f"experiments.{self.experiment}.") for x in error.problems]
        return config.experiments[self.experiment].chosen()

    def trial_params(self, values: Json) -> Json:
        experiment = deep_merge(self._base, nested(values))
        return only({self.experiment: experiment}, seeds=self.settings.seeds)

    def winning_experiment(self, values: Json) -> Json:
        return {self.winner: {"extends": self.experiment} | nested(values)}

    def final_params(self, values: Json) -> Json:
        experiments = self._catalogue | self.winning_experiment(values)
        return only(experiments, self.winner, seeds=self.settings.final_seeds)

    def require_unchanged(self) -> None:
        if found := "; ".join(differences(self.identity, self._identify())):
            raise RlpipeError(f"{found}, so later trials would not compare with earlier ones")

    def _identify(self) -> Json:
        sources, digests = Sources(self.project.root), dict[str, str]()
        for stage in ("warmup", "train", "evaluate"):
            digests |= {f"{x} ({stage})": y for x, y in sources.of_stage(stage, self._base).items()}
        settings = self.settings.model_dump(mode="json", include={*COMPARED})
        return settings | {"settings": self._base, "sources": digests}


def _for_trials(experiment: Json) -> Json:
    """Trials are scored under validation's conditions, so that test data choose nothing."""
    evaluate = {key: x for key, x in experiment.get("evaluate", {}).items() if key != "env"}
    if conditions := dig(experiment, ("train", "validation", "env")):
        evaluate["env"] = conditions
    train = {key: x for key, x in experiment["train"].items() if key != "keep_replay"}
    return experiment | {"train": train, "evaluate": evaluate}
