"""Values and events that follow the step count."""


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
