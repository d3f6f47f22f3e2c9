"""Sides that do the same work, timed in turn."""

import math
import statistics
import sys
from collections.abc import Callable, Mapping

from rlpipe.params import Json
from rlpipe_flows.console import table_text


def our_rate(metrics: Json, warmup_steps: int) -> Json:
    """From a train stage's metrics, what `peer.measure` reports of a peer."""
    steps, compiling = metrics["env_steps"] - warmup_steps, metrics["compile_seconds"]
    return {
        "steps_per_second": steps / (metrics["seconds"] - compiling),
        "updates_per_step": metrics["updates"] / steps,
        "compiling, s": compiling,
    }


def race(name: str, sides: Mapping[str, Callable[[], Json]], rounds: int) -> None:
    """The first side is ours. What a side reports beside its rates is shown as a median."""
    results: dict[str, list[Json]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side, work in sides.items():
            results[side].append(work())
    ratios = [x.pop("updates_per_step") for found in results.values() for x in found]
    if not math.isclose(min(ratios), max(ratios), rel_tol=0.01):
        sys.exit(f"{name}: unequal work, with these updates per step: {ratios}")
    rates = {side: [x.pop("steps_per_second") for x in found] for side, found in results.items()}
    ours, extras = statistics.median(next(iter(rates.values()))), next(iter(results.values()))[0]
    rows = [[name, "steps/s", "least", "most", "we make", *extras]]
    for side, values in rates.items():
        middle, found = statistics.median(values), results[side]
        row = [side, *(f"{x:,.0f}" for x in (middle, min(values), max(values)))]
        medians = {key: f"{statistics.median(x[key] for x in found):.2f}" for key in found[0]}
        rows.append([*row, f"{ours / middle:.2f}x", *(medians.get(key, "") for key in extras)])
    print(table_text(rows), end="\n\n", flush=True)
