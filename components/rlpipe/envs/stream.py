"""Endless experience from parallel environments, restorable at any step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlpipe.envs.factory import Envs
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import RlpipeError


class Step(NamedTuple):
    """One action in each environment; the first axis of every array is the environment."""

    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    """The episode reached a terminal state. A time limit is not one."""
    ended: np.ndarray
    """The episode is over, for either reason."""
    outcomes: np.ndarray
    """What each action led to: where `ended`, the episode's true final observation."""
    observations: np.ndarray
    """What to act on next: where `ended`, the first observation of a new episode."""
    origins: np.ndarray | None = None
    """What the actions were taken on, if that is not the previous step's `observations`."""
    life_lost: np.ndarray | bool = False


class Episode(NamedTuple):
    total_reward: float
    length: int
    env: int
    """Which of the parallel environments, or of a scene's agents, played it."""


Chooser = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Actions for observations, given which of them are an episode's first."""


class EnvStream:
    """Steps environments and keeps the actions that each has taken since it was last seeded.

    Replaying those actions restores any deterministic environment, which snapshots cannot: most
    have none, and ALE's omits the screen and the sticky action. Seeding an environment again at
    the end of an episode, now and then, keeps the replay short.
    """

    def __init__(self, envs: Envs, seed: int, purpose: Purpose, first_step: int = 0) -> None:
        self.envs = envs
        self.count = envs.num_envs
        self._seed, self._purpose = seed, purpose
        self.step = first_step  # The run's count, for messages.
        self._seeds = np.zeros(self.count, np.int64)
        self._seeds_drawn = 0
        self._tick = 0
        self._seeded_at = np.zeros(self.count, np.int64)
        self._actions: list[np.ndarray] = []  # One row per tick since the earliest `_seeded_at`.
        self._returns = np.zeros(self.count)
        self._lengths = np.zeros(self.count, np.int64)
        self._lives = np.zeros(self.count, np.int64)  # 0 until an episode's first step.
        self.observations = np.empty(0)

    def start(self) -> None:
        """Begin a new episode in every environment."""
        self.observations = self._reseed(np.ones(self.count, bool))
        self._returns[:] = self._lengths[:] = self._lives[:] = 0
        self._require_finite("observation", self.observations)

    @property
    def starts(self) -> np.ndarray:
        """Which of `observations` are an episode's first."""
        return self._lengths == 0

    def act(self, choose: Chooser) -> None:
        self.send(choose(self.observations, self.starts))

    def send(self, actions: np.ndarray) -> None:
        self._require_finite_actions(actions)
        if self.envs.reseed_after is None:  # These will never be replayed.
            self._actions.clear()
        self._actions.append(actions)
        self.envs.send(actions)

    def receive(self) -> tuple[Step, list[Episode]]:
        """The result of the actions last sent, and the episodes that it finished."""
        actions = self._actions[-1]
        observations, rewards, terminated, truncated, info = self.envs.recv()
        self._tick += 1
        self.step += self.count
        self._require_finite("reward", rewards)
        self._returns += rewards
        self._lengths += 1
        ended = terminated | truncated
        outcomes, episodes = observations, []
        if ended.any():
            outcomes = observations.copy()
            for index in np.flatnonzero(ended):
                outcomes[index] = info["final_obs"][index]
                total, length = float(self._returns[index]), int(self._lengths[index])
                episodes.append(Episode(total, length, int(index)))
            self._require_finite("observation", outcomes)
            self._returns[ended] = self._lengths[ended] = 0
            stale = ended & (self._tick - self._seeded_at >= (self.envs.reseed_after or np.inf))
            if stale.any():
                observations[stale] = self._reseed(stale)[stale]
        self._require_finite("observation", observations)
        self.observations = observations
        lost = False
        if self.envs.has_lives:
            lost = (info["lives"] < self._lives) & ~ended
            self._lives = np.where(ended, 0, info["lives"])
        return Step(
            actions, rewards, terminated, ended, outcomes, observations, None, lost
        ), episodes

    def _reseed(self, mask: np.ndarray) -> np.ndarray:
        for index in np.flatnonzero(mask):
            self._seeds[index] = derive_seed(self._seed, self._purpose, self._seeds_drawn)
            self._seeds_drawn += 1
        earliest = self._seeded_at.min()
        self._seeded_at[mask] = self._tick
        del self._actions[: self._seeded_at.min() - earliest]
        return self.envs.reseed(self._seeds, mask)

    def _require_finite_actions(self, actions: np.ndarray) -> None:
        if actions.dtype.kind == "f" and not np.isfinite(actions).all():
            raise RlpipeError(f"training diverged: an action is not finite at step {self.step:,}")

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            position = tuple(np.argwhere(~np.isfinite(values))[0])
            raise RlpipeError(
                f"environment {position[0]} gave a non-finite {what} ({values[position]}) "
                f"at step {self.step:,}"
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds,
            "seeds_drawn": self._seeds_drawn,
            "tick": self._tick,
            "seeded_at": self._seeded_at,
            "actions": np.array(self._actions),
            "returns": self._returns,
            "lengths": self._lengths,
            "lives": self._lives,
            "observations": self.observations,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Replay the recorded actions. False if the environments did not repeat themselves."""
        self._seeds, self._seeds_drawn = state["seeds"], state["seeds_drawn"]
        self._tick, self._seeded_at = state["tick"], state["seeded_at"]
        self.step += self._tick * self.count
        self._actions = list(state["actions"])
        self._returns, self._lengths = state["returns"], state["lengths"]
        self.observations, self._lives = state["observations"], state["lives"]
        if self.envs.reseed_after is None:
            return False

        observations = self.envs.reseed(self._seeds, np.ones(self.count, bool))
        returns, lengths = np.zeros_like(self._returns), np.zeros_like(self._lengths)
        for tick, actions in enumerate(self._actions, start=self._seeded_at.min() + 1):
            self.envs.send(actions)
            observations, rewards, terminated, truncated, _ = self.envs.recv()
            returns += rewards
            lengths += 1
            seeded = self._seeded_at == tick
            fresh = terminated | truncated | seeded
            returns[fresh] = lengths[fresh] = 0
            if seeded.any():
                observations[seeded] = self.envs.reseed(self._seeds, seeded)[seeded]
        return (
            np.array_equal(observations, self.observations)
            and np.array_equal(returns, self._returns)
            and np.array_equal(lengths, self._lengths)
        )
