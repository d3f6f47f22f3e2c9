"""Values and events that follow the step count."""

from collections.abc import Sequence

from rlpipe.algorithms.params import DecayParams
from rlpipe.compiler import Scalar


def crossed(before: int, now: int, interval: int) -> bool:
    """Whether a multiple of `interval` lies in (before, now], however large the stride."""
    return now // interval > before // interval


def linear(step: int, start: tuple[int, float], end: tuple[int, float]) -> float:
    """The line between two (step, value) points, constant on either side."""
    if step >= end[0]:
        return end[1]
    if step <= start[0]:
        return start[1]
    return start[1] + (end[1] - start[1]) * (step - start[0]) / (end[0] - start[0])


def piecewise(step: int, first: float, changes: Sequence[tuple[int, float]]) -> float:
    """The value of the latest of the ascending (step, value) `changes` that has been reached."""
    return next((value for start, value in reversed(changes) if step >= start), first)


def lr_factor(decay: DecayParams, step: int) -> Scalar:
    """The share of the first learning rate that holds at `step`."""
    fallen = 1 - linear(step, (decay.start, 1), (decay.end, 0)) ** decay.power
    return Scalar(1 + (decay.scale - 1) * fallen)
