"""Which settings to try next, and which trials to give up: an Optuna study that outlasts us."""

import json
import math
import threading
import uuid
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from rlpipe.config.sweeps import Dimension, SweepParams
from rlpipe.files import atomically, require_version, value_digest
from rlpipe.params import Json

_VERSION = 1
_TRIALS_BEFORE_PRUNING = 3
_MOST_DRAWS = 2000  # With nothing new among these, a space of choices has been used up.


def _distribution(dimension: Dimension, whole: bool) -> BaseDistribution:
    if dimension.choices:  # As text, since Optuna stores no lists.
        return CategoricalDistribution([json.dumps(choice) for choice in dimension.choices])
    assert dimension.low is not None and dimension.high is not None
    if whole:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _rounded(value: Any, distribution: BaseDistribution) -> Any:
    """To the three digits that a person would write."""
    if not isinstance(distribution, FloatDistribution):
        return value
    scale = min(distribution.high - distribution.low, value if distribution.log else math.inf)
    value = round(value, 2 - math.floor(math.log10(scale)))
    return min(max(value, distribution.low), distribution.high)


def _storage(path: Path) -> RDBStorage:
    if not path.exists():
        with atomically(path) as partial:  # A kill would leave half of the tables.
            RDBStorage(f"sqlite:///{partial.as_posix()}").engine.dispose()
    return RDBStorage(f"sqlite:///{path.as_posix()}", {"connect_args": {"timeout": 60}})


def values_of(trial: Trial | FrozenTrial) -> Json:
    return {key: json.loads(x) if isinstance(x, str) else x for key, x in trial.params.items()}


def returns_of(trial: FrozenTrial) -> list[float]:
    return [value for _, value in sorted(trial.intermediate_values.items())]


class Search:
    """Optuna maximises, so a score that should be low is stored negated."""

    def __init__(self, path: Path, name: str, settings: SweepParams, whole: set[str]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        self._settings, self._storage, self._lock = settings, _storage(path), threading.Lock()
        self._space = {key: _distribution(x, key in whole) for key, x in settings.space.items()}
        self._sign = -1 if settings.minimize else 1
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING),
            load_if_exists=True,
        )
        self._study_id = self._storage.get_study_id_from_name(name)
        for key, value in {"version": _VERSION, "id": uuid.uuid4().hex}.items():
            if key not in self._study.user_attrs:
                self._study.set_user_attr(key, value)
        require_version(path, self._study.user_attrs["version"], _VERSION)
        self.id: str = self._study.user_attrs["id"]

    def trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    def _opened(self, number: int) -> Trial:
        found = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
        return Trial(self._study, found)

    def unfinished(self) -> list[int]:
        return [x.number for x in self.trials() if not x.state.is_finished()]

    def propose(self) -> int | None:
        """The number of a new trial, unless there are enough or nothing is left to try."""
        with self._lock:
            if len(trials := self.trials()) >= self._settings.trials:
                return None
            # Seeded by the trial's number, so that a restart does not draw the first ones again.
            seed = int(value_digest([self._study.study_name, len(trials)])[:8], 16)
            guided = TPESampler(
                n_startup_trials=min(10, max(4, self._settings.trials // 3)),
                multivariate=True,
                constant_liar=True,
                seed=seed,
            )
            (sketch := optuna.create_study(direction="maximize", sampler=guided)).add_trials(trials)
            tried, blind = [x.params for x in trials], RandomSampler(seed)
            for _ in range(_MOST_DRAWS):
                drawn = sketch.ask(self._space).params
                if (new := {k: _rounded(x, self._space[k]) for k, x in drawn.items()}) not in tried:
                    running = TrialState.RUNNING
                    trial = optuna.create_trial(
                        state=running, params=new, distributions=self._space
                    )
                    self._study.add_trial(trial)
                    return len(trials)
                sketch.sampler = blind
            return None

    def report(self, number: int, returns: list[float]) -> None:
        """Validation returns by round."""
        with self._lock:
            known, trial = self.trials()[number].intermediate_values, self._opened(number)
            for index, value in enumerate(returns):
                if index not in known:
                    trial.report(value, index)

    def is_weak(self, number: int, share_done: float) -> bool:
        settings = self._settings
        by_return = settings.metric in ("return_mean", "return_min", "return_max")
        if not (by_return and not settings.minimize and settings.prune_after <= share_done < 1):
            return False
        with self._lock:
            return self._opened(number).should_prune()

    def finish(self, number: int, state: TrialState, score: float | None, remark: str = "") -> None:
        with self._lock:
            self._opened(number).set_user_attr("remark", remark)
            if state.is_finished():
                self._study.tell(number, None if score is None else self._sign * score, state)

    def score(self, trial: FrozenTrial) -> float | None:
        return self._sign * trial.values[0] if trial.state == TrialState.COMPLETE else None

    def ranked(self) -> list[FrozenTrial]:
        """The complete ones, best first. Of equal scores, the one that learnt sooner."""

        def merit(trial: FrozenTrial) -> tuple[float, float]:
            returns = returns_of(trial)
            return trial.values[0], sum(returns) / max(1, len(returns))

        complete = (x for x in self.trials() if x.state == TrialState.COMPLETE)
        return sorted(complete, key=merit, reverse=True)
