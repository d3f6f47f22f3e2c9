"""Whether a transfer helped: an arm against scratch on matched seeds (Taylor and Stone 2009)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlpipe.evaluation.statistics import paired_difference

Row = dict[str, Any]
Curve = Sequence[Row]
"""A run's rounds of greedy validation."""


def measure(curve: Curve, random: float, threshold: float) -> Row:
    """A run that never reaches the threshold counts with all of its steps and seconds."""
    steps, returns = (np.array([x[key] for x in curve]) for key in ("env_steps", "return"))
    reached = next((x for x in curve if x["return"] >= threshold), None)
    return {
        "jumpstart": returns[0].item(),
        "final": returns[-1].item(),
        "area": float(np.trapezoid(returns - random, steps) / steps[-1]),
        "steps_to_threshold": (reached or curve[-1])["env_steps"],
        "seconds_to_threshold": (reached or curve[-1])["seconds"],
        "reached": reached is not None,
    }


def _paired(arm: list[float], scratch: list[float]) -> Row:
    """Means over seeds, and the 95% t interval of their difference."""
    mean, interval = paired_difference(arm, scratch)
    return {
        "arm": float(np.mean(arm)),
        "scratch": float(np.mean(scratch)),
        "difference": mean,
        "interval": interval,
        "arm_by_seed": arm,
        "scratch_by_seed": scratch,
    }


def compare(
    arms: Sequence[Curve], scratches: Sequence[Curve], random: float, threshold: float | None
) -> Row:
    """Takes a curve per seed of each. The verdict follows the area under the curves."""
    if not all([*arms, *scratches]):
        return {"verdict": "no validation to compare", "seeds": len(arms)}
    if threshold is None:
        threshold = random + 0.9 * (float(np.mean([x[-1]["return"] for x in scratches])) - random)
    arm, scratch = ([measure(x, random, threshold) for x in side] for side in (arms, scratches))
    measures = {
        key: _paired([x[key] for x in arm], [x[key] for x in scratch])
        for key in arm[0]
        if key != "reached"
    }
    area, ratio = measures["area"], None
    if (base := area["scratch"]) > 0:  # A ratio to less than random play would mean nothing.
        interval = area["interval"] and [1 + end / base for end in area["interval"]]
        ratio = {"value": area["arm"] / base, "interval": interval}
    verdict = "too few seeds to tell"
    if area["interval"]:
        low, high = area["interval"]
        verdict = "helped" if low > 0 else "hurt" if high < 0 else "no clear difference"
    reached = {"arm": [x["reached"] for x in arm], "scratch": [x["reached"] for x in scratch]}
    found = {"verdict": verdict, "seeds": len(arms), "threshold": threshold, "reached": reached}
    return found | measures | {"area_ratio": ratio}
