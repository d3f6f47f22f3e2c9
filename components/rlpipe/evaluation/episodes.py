"""Playing whole episodes, without favouring short ones."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rlpipe.envs.factory import Envs, complete, make_envs, random_actions
from rlpipe.envs.params import EnvParams
from rlpipe.errors import RlpipeError

UNLIMITED_CAP = 200_000  # Steps after which an episode with no time limit of its own is cut.
_MOST_AT_ONCE = 16


class Player(Protocol):
    memory_size: int

    def step(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Greedy actions, and the next recurrent state."""


@dataclass
class Played:
    """An episode under way, or over."""

    seed: int
    total_reward: float = 0.0
    length: int = 0
    capped: bool = False
    """A time limit ended it."""
    trace: Any = field(default_factory=hashlib.sha256)
    """A digest of its actions, rewards and last observation: equal for a repeated game."""
    observations: list[np.ndarray] = field(default_factory=list)
    """This, `actions` and `rewards` are filled only while the episode is being recorded."""
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class Arena:
    """Separate environments that each play one seeded episode at a time, to its end.

    Every episode that starts is counted, so the result does not depend on how many run at once,
    and one long game does not keep the finished environments stepping.
    """

    def __init__(self, env: EnvParams, episodes: int) -> None:
        self.env = complete(env)
        self.cap = self.env.max_episode_steps or UNLIMITED_CAP
        count = min(episodes, env.count, _MOST_AT_ONCE)
        self.envs = [make_envs(self.env, 1) for _ in range(count)]

    def play(
        self,
        player: Player | None,
        seeds: Sequence[int],
        epsilon: float = 0.0,
        on_step: Callable[[int], None] = lambda finished: None,
        record: Callable[[Played], None] | None = None,
    ) -> list[Played]:
        """One episode per seed. Without `player`, every action is random.

        `record` is given each finished episode with its steps.
        """
        episodes = [Played(seed) for seed in seeds]
        waiting = iter(episodes)
        seats = [_Seat(*pair, bool(record)) for pair in zip(self.envs, waiting, strict=False)]
        finished = 0
        while seats:
            greedy = _choose(player, seats) if player else None
            for index, seat in enumerate(seats):
                if greedy is None or (epsilon and seat.rng.random() < epsilon):
                    seat.send(seat.random.sample())
                else:
                    seat.send(greedy[index : index + 1])
            for seat in [seat for seat in seats if seat.receive(self.cap)]:
                finished += 1
                seats.remove(seat)
                if record:
                    record(done := seat.episode)
                    done.observations, done.actions, done.rewards = [], [], []
                if episode := next(waiting, None):
                    seats.append(_Seat(seat.env, episode, bool(record)))
            on_step(finished)
        return episodes

    def close(self) -> None:
        for env in self.envs:
            env.close()


class _Seat:
    """One environment playing one episode."""

    def __init__(self, env: Envs, episode: Played, recording: bool) -> None:
        self.env, self.episode, self.recording = env, episode, recording
        self.observation = env.reseed(np.array([episode.seed]), np.ones(1, bool))
        self.memory: np.ndarray | None = None
        self.rng = np.random.default_rng([episode.seed, 1])
        self.random = random_actions(env, int(self.rng.integers(2**31)))

    def send(self, action: np.ndarray) -> None:
        if self.observation.dtype.kind == "f" and not np.isfinite(self.observation).all():
            raise self._non_finite("observation")
        self.episode.trace.update(np.asarray(action).tobytes())
        if self.recording:
            self.episode.observations.append(self.observation[0].copy())
            self.episode.actions.append(action[0])
        self.env.send(action)

    def receive(self, cap: int) -> bool:
        """Whether the episode is now over."""
        self.observation, reward, terminated, truncated, info = self.env.recv()
        episode = self.episode
        episode.length += 1
        if not np.isfinite(reward[0]):
            raise self._non_finite("reward")
        episode.total_reward += float(reward[0])
        episode.trace.update(reward.tobytes())
        outcome = self.observation[0]
        if terminated[0] or truncated[0]:
            outcome = np.asarray(info["final_obs"][0])
            episode.trace.update(outcome.tobytes())
        episode.capped = bool(not terminated[0] and (truncated[0] or episode.length >= cap))
        over = bool(terminated[0]) or episode.capped
        if self.recording:
            episode.rewards.append(float(reward[0]))
            episode.observations += [outcome.copy()] * over
        return over

    def _non_finite(self, what: str) -> RlpipeError:
        return RlpipeError(
            f"the environment gave a non-finite {what} at step {self.episode.length:,} "
            f"of the episode with seed {self.episode.seed}"
        )


def _choose(player: Player, seats: list[_Seat]) -> np.ndarray:
    blank = np.zeros(player.memory_size, np.float32)
    memory = np.array([blank if seat.memory is None else seat.memory for seat in seats])
    actions, memory = player.step(np.concatenate([seat.observation for seat in seats]), memory)
    for seat, row in zip(seats, memory, strict=True):
        seat.memory = row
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
