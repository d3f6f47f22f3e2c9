"""Playing whole episodes, without favouring short ones."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from rlpipe.envs.factory import Envs, complete, describe_spaces, make_envs, random_actions
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.envs.unity.scene import Scene
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.episodes import Played, Player, greedy_actions

UNLIMITED_CAP = 200_000  # Steps after which an episode with no time limit of its own is cut.
TYPICAL_LENGTH = 200  # For guessing whether processes are worth starting.
_SCENE_CAP = 20_000  # A scene's steps take far longer.
_MOST_AT_ONCE = 16

Recorder = Callable[[Played], None] | None
OnStep = Callable[[int], None]


class Arena:
    """Every episode that starts is counted, so a score does not depend on how many run at once."""

    env: EnvParams
    cap: int
    info_keys: set[str]
    """Those that `info` has held, if any were watched."""

    def venue(self, seed: int) -> Envs | Scene:
        """Where the episodes that begin with `seed` will be played."""
        raise NotImplementedError

    def require_spaces(self, seed: int, spaces: Spaces, setting: str) -> None:
        found = describe_spaces(self.venue(seed), self.env)
        if differences := [
            f"{key} {value} against {getattr(spaces, key)}"
            for key, value in found
            if value != getattr(spaces, key)
        ]:
            raise RlpipeError(f"{setting} does not fit the policy: {'; '.join(differences)}")

    def play(
        self,
        player: Player | None,
        seeds: Sequence[int],
        epsilon: float = 0.0,
        on_step: OnStep = lambda finished: None,
        record: Recorder = None,
    ) -> list[Played]:
        """One episode per seed. Without `player`, every action is random.

        `record` is given each finished episode with its steps.
        """
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def open_arena(
    env: EnvParams, episodes: int, processes: int = 0, watched: Collection[str] = ()
) -> Arena:
    """`watched` are keys of `info`. With `processes`, each environment has one of its own."""
    env = complete(env)
    return _SceneArena(env) if env.unity else _SeatedArena(env, episodes, processes, watched)


def _hand_over(episode: Played, record: Recorder) -> None:
    if record:
        record(episode)
        episode.observations, episode.actions, episode.rewards = [], [], []


class _Seat:
    """One environment playing one episode."""

    def __init__(self, env: Envs, episode: Played) -> None:
        self.env, self.episode = env, episode
        self.observation = env.reseed(np.array([episode.seed]), np.ones(1, bool))
        self.rng = np.random.default_rng([episode.seed, 1])
        self.random = random_actions(env, int(self.rng.integers(2**31)))
        self.info: dict[str, Any] = {}

    def send(self, action: np.ndarray) -> None:
        self.action = action[0]
        self.env.send(action)

    def receive(self, cap: int) -> bool:
        """Whether the episode is now over."""
        before, episode = self.observation[0], self.episode
        self.observation, reward, terminated, truncated, info = self.env.recv()
        episode.add(before, self.action, float(reward[0]))
        self.info, ended = info.get("final_info", info), terminated[0] or truncated[0]
        if over := bool(ended or episode.length >= cap):
            outcome = info["final_obs"][0] if ended else self.observation[0]
            episode.finish(np.asarray(outcome), bool(terminated[0]))
        return over


class _SeatedArena(Arena):
    """Separate environments that each play one seeded episode at a time, to its end, so one long
    game does not keep the finished ones stepping.
    """

    def __init__(
        self, env: EnvParams, episodes: int, processes: int, watched: Collection[str]
    ) -> None:
        self.env, self.cap = env, env.max_episode_steps or UNLIMITED_CAP
        self._watched, self.info_keys = watched, set()
        count = min(episodes, env.count, _MOST_AT_ONCE)
        self._envs = [make_envs(env, 1, processes=min(processes, 1)) for _ in range(count)]

    def venue(self, seed: int) -> Envs:
        return self._envs[0]

    def play(
        self,
        player: Player | None,
        seeds: Sequence[int],
        epsilon: float = 0.0,
        on_step: OnStep = lambda finished: None,
        record: Recorder = None,
    ) -> list[Played]:
        episodes = [Played(seed, bool(record)) for seed in seeds]
        waiting = iter(episodes)
        seats = [_Seat(*pair) for pair in zip(self._envs, waiting, strict=False)]
        finished = 0
        while seats:
            seen = np.concatenate([seat.observation for seat in seats])
            if seen.dtype.kind == "f" and not np.isfinite(seen).all():
                for seat in seats:
                    seat.episode.finite("observation", seat.observation)
            greedy = greedy_actions(player, [x.episode for x in seats], seen) if player else None
            for index, seat in enumerate(seats):
                if greedy is None or (epsilon and seat.rng.random() < epsilon):
                    seat.send(seat.random.sample())
                else:
                    seat.send(greedy[index : index + 1])
            over = [seat for seat in seats if seat.receive(self.cap)]
            for seat in seats if self._watched else ():
                self.info_keys |= {key for key in seat.info if not key.startswith("_")}
                for key in seat.info.keys() & self._watched:
                    value = seat.info[key]
                    seat.episode.watch(key, value if isinstance(value, dict) else value[0])
            for seat in over:
                finished += 1
                seats.remove(seat)
                _hand_over(seat.episode, record)
                if episode := next(waiting, None):
                    seats.append(_Seat(seat.env, episode))
            on_step(finished)
        return episodes

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _SceneArena(Arena):
    """A player started afresh from the first seed. The episodes that count are the first to start,
    as many as there are seeds, rounded up to a multiple of the scene's agents.
    """

    def __init__(self, env: EnvParams) -> None:
        self.env, self.cap, self.info_keys = env, env.max_episode_steps or _SCENE_CAP, set()
        self._scene: Scene | None = None

    def venue(self, seed: int) -> Scene:
        limited = self.env.model_copy(update={"max_episode_steps": self.cap})
        self._scene = self._scene or Scene(limited, seed)
        return self._scene

    def play(
        self,
        player: Player | None,
        seeds: Sequence[int],
        epsilon: float = 0.0,
        on_step: OnStep = lambda finished: None,
        record: Recorder = None,
    ) -> list[Played]:
        scene, rng = self.venue(seeds[0]), np.random.default_rng([seeds[0], 1])
        (random := scene.single_action_space).seed(int(rng.integers(2**31)))
        counted: list[Played] = []
        current: dict[int, tuple[Played, bool]] = {}
        finished = 0
        while finished < max(len(counted), len(seeds)):
            for agent in (x for x in scene.asking if not x.length):
                counts = len(counted) < -(-len(seeds) // scene.slots) * scene.slots
                episode = Played(seeds[0], counts and bool(record), agent.slot)
                current[agent.slot] = episode, counts
                counted += [episode] * counts
            episodes = [current[agent.slot][0] for agent in scene.asking]
            seen = np.array([agent.observation for agent in scene.asking])
            greedy = greedy_actions(player, episodes, seen) if player else [None] * len(seen)
            scene.send(
                [random.sample() if x is None or rng.random() < epsilon else x for x in greedy]
            )
            for move in scene.receive():
                episode, counts = current[move.agent.slot]
                episode.add(move.observation, move.action, move.reward)
                if move.ended and counts:
                    episode.finish(move.outcome, move.terminated)
                    _hand_over(episode, record)
                    finished += 1
            on_step(min(finished, len(seeds)))
        self.close()
        return counted

    def close(self) -> None:
        if self._scene:
            self._scene.close()
        self._scene = None
