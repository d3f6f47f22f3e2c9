"""Episodes of greedy or random play, and their scores."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rlpipe.errors import RlpipeError, suggestion


class Player(Protocol):
    memory_size: int

    def step(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Greedy actions, and the next recurrent state."""


@dataclass
class Played:
    """An episode under way, or over."""

    seed: int
    recording: bool = False
    agent: int = 0
    """Which of a scene's agents plays it."""
    total_reward: float = 0.0
    length: int = 0
    capped: bool = False
    """A time limit ended it."""
    memory: np.ndarray | None = None
    trace: Any = field(default_factory=hashlib.sha256)
    """A digest of its actions, rewards and last observation: equal for a repeated game."""
    info: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `sum`, `last`, `mean`, `min` and `max` of each watched value that `info` has held."""
    observations: list[np.ndarray] = field(default_factory=list)
    """This, `actions` and `rewards` are filled only while `recording`."""
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)

    def add(self, observation: np.ndarray, action: np.ndarray, reward: float) -> None:
        self.length += 1
        self.total_reward += self.finite("reward", reward)
        self.trace.update(np.asarray(action).tobytes() + np.float64(reward).tobytes())
        if self.recording:
            self.observations.append(observation.copy())
            self.actions.append(action)
            self.rewards.append(reward)

    def finish(self, outcome: np.ndarray, terminated: bool) -> None:
        self.capped, self.memory = not terminated, None
        self.trace.update(outcome.tobytes())
        self.observations += [outcome.copy()] * self.recording

    def watch(self, key: str, value: Any) -> None:
        try:
            number = self.finite(f"info['{key}']", float(np.asarray(value, float).item()))
        except (TypeError, ValueError):
            raise RlpipeError(f"evaluate.info.{key}: is not one number: {value!r:.60}") from None
        so_far = self.info.get(key, {"sum": 0, "count": 0, "min": number, "max": number})
        total, count = so_far["sum"] + number, so_far["count"] + 1
        extremes = {"min": min(so_far["min"], number), "max": max(so_far["max"], number)}
        self.info[key] = extremes | {"sum": total, "count": count, "mean": total / count}
        self.info[key]["last"] = number

    def finite(self, what: str, value: Any) -> Any:
        if not np.isfinite(value).all():
            raise RlpipeError(
                f"the environment gave a non-finite {what} at step {self.length:,} "
                f"of the episode with seed {self.seed}"
            )
        return value


def greedy_actions(player: Player, episodes: Sequence[Played], seen: np.ndarray) -> np.ndarray:
    """One for each episode, whose recurrent state moves on."""
    blank = np.zeros(player.memory_size, np.float32)
    memory = np.array([blank if x.memory is None else x.memory for x in episodes])
    actions, memory = player.step(seen, memory)
    for episode, row in zip(episodes, memory, strict=True):
        episode.memory = row
    return actions


def summarize(episodes: Sequence[Played]) -> dict[str, float]:
    returns = np.array([episode.total_reward for episode in episodes])
    return {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "return_max": float(returns.max()),
        "length_mean": float(np.mean([episode.length for episode in episodes])),
        "episodes": len(episodes),
        "distinct_episodes": len({episode.trace.digest() for episode in episodes}),
        "capped_episodes": sum(episode.capped for episode in episodes),
    }


def info_columns(
    episodes: Sequence[Played], wanted: Mapping[str, str], seen: set[str]
) -> dict[str, list[float | None]]:
    """A value per episode. Where a key never appeared, its sum is 0 and the rest are unknown."""
    columns = {}
    for key, how in wanted.items():
        if key not in seen:
            hint = suggestion(key, seen) or f" It held {', '.join(sorted(seen)) or 'nothing'}."
            raise RlpipeError(f"evaluate.info.{key}: no step's info held this key.{hint}")
        columns[f"info_{key}"] = [x.info.get(key, {"sum": 0.0}).get(how) for x in episodes]
    return columns
