"""Comparing scores when there are few of them (Agarwal et al. 2021)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

LEAST_SAMPLES = 3
"""For an interval."""
_RESAMPLES = 10_000
_NUMBERS_AT_ONCE = 1 << 22


class Estimate(NamedTuple):
    value: float
    interval: list[float] | None
    """At 95%."""


def _bootstrap(statistic: Callable[..., np.ndarray], *samples: Sequence[float]) -> Estimate:
    """With the percentile interval. The same scores always give the same one."""
    data = [np.sort(x) for x in samples]
    if min(map(len, data)) < LEAST_SAMPLES:
        return Estimate(float(statistic(*data)), None)
    rng, batch = np.random.default_rng(0), max(1, _NUMBERS_AT_ONCE // sum(map(len, data)))
    drawn = [
        statistic(*(rng.choice(x, (min(batch, _RESAMPLES - done), len(x))) for x in data))
        for done in range(0, _RESAMPLES, batch)
    ]
    interval = np.percentile(np.concatenate(drawn), [2.5, 97.5]).tolist()
    return Estimate(float(statistic(*data)), interval)


def interquartile_mean(scores: Sequence[float]) -> Estimate:
    return _bootstrap(lambda x: stats.trim_mean(x, 0.25, axis=-1), scores)


def probability_of_improvement(scores: Sequence[float], others: Sequence[float]) -> Estimate:
    """The chance that one of `scores` beats one of `others`; a tie counts half."""

    def chance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        ours, theirs = x.shape[-1], y.shape[-1]
        ranks = stats.rankdata(np.concatenate([x, y], -1), axis=-1)[..., :ours]
        return (ranks.sum(-1) - ours * (ours + 1) / 2) / (ours * theirs)

    return _bootstrap(chance, scores, others)


def paired_difference(scores: Sequence[float], others: Sequence[float]) -> Estimate:
    """The mean difference over matched seeds, with its t interval."""
    differences = np.subtract(scores, others)
    mean = float(differences.mean())
    if len(differences) < LEAST_SAMPLES:
        return Estimate(mean, None)
    reach = float(stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences))
    return Estimate(mean, [mean - reach, mean + reach])
