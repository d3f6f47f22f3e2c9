"""Scores of a scene as a whole, as Unity's tasks state their goals."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from statistics import fmean


def scene_episodes(episodes: Sequence[tuple[int, float]]) -> Iterator[tuple[int, float]]:
    """From (agent, return) in order: a scene episode is over once every agent has finished one
    more, and scores the mean over agents. Yields the index of its last episode, and that score.
    """
    agents = len({agent for agent, _ in episodes})
    returns: dict[int, list[float]] = defaultdict(list)
    for index, (agent, total) in enumerate(episodes):
        returns[agent].append(total)
        if len(returns) == agents:
            yield index, fmean(map(fmean, returns.values()))
            returns.clear()


def solved_at(scores: Sequence[float], threshold: float, window: int) -> int | None:
    """The first episode, from 1, that ends `window` episodes whose mean reaches `threshold`."""
    latest: deque[float] = deque(maxlen=window)
    for number, score in enumerate(scores, 1):
        latest.append(score)
        if number >= window and fmean(latest) >= threshold:
            return number
    return None
