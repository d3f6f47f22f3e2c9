"""A Minari dataset in memory, preprocessed as an environment's own observations are."""

import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from minari.dataset.minari_storage import MinariStorage

from rlpipe.algorithms.base import Lesson
from rlpipe.algorithms.params import OfflineParams
from rlpipe.demonstrations.params import dataset_folder, read_metadata
from rlpipe.envs.cartridge import shrink
from rlpipe.envs.factory import describe_actions
from rlpipe.envs.observations import channels_first, encode
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.errors import RlpipeError
from rlpipe.files import require_version

_VERSION = 1
_LUMA = np.array([0.2989, 0.587, 0.114], np.float32)  # ALE's own weights for grey.


class _Reader:
    """Turns an episode's recorded observations into one flat frame per step."""

    def __init__(self, recorded: gym.Space, env: EnvParams, spaces: Spaces) -> None:
        self.env, self.spaces = env, spaces
        boxed = isinstance(recorded, gym.spaces.Box)
        self.raw = bool(spaces.parts) and not (boxed and recorded.shape == spaces.shape)
        if not (boxed or self.raw):
            raise ValueError(f"its observations are {recorded}, and those of {env.id} are a Box")

    def frames(self, observations: Any, steps: int) -> np.ndarray:
        spaces = self.spaces
        if self.raw:
            observations = encode(spaces.parts, observations, (steps + 1,))
        observations = observations[:steps]
        if spaces.image and observations.dtype != np.uint8:
            raise ValueError(f"its observations are {observations.dtype}, and not uint8 pixels")
        if observations.shape[1:] == spaces.shape:
            return observations.reshape(steps, spaces.stack, -1)[:, -1]
        if self.env.atari and observations.ndim >= 3:
            size = self.env.atari.size
            observations = np.array([shrink(_grey(screen), size)[None] for screen in observations])
        elif spaces.image and observations.ndim >= 3:
            observations = np.array([channels_first(image) for image in observations])
        frame = (spaces.shape[0] // spaces.stack, *spaces.shape[1:])
        if (observations.shape[1:] or (1,)) != frame:
            raise ValueError(
                f"its observations have shape {observations.shape[1:]}, and those of "
                f"{self.env.id} have {spaces.shape}"
            )
        return observations.reshape(steps, -1)


def _grey(screen: np.ndarray) -> np.ndarray:
    """Of a colour screen, a grey one, or the newest of a stack."""
    planes = channels_first(screen)
    return (screen @ _LUMA).round() if screen.shape[-1] == 3 else planes[-1]


class Demonstrations:
    """Each frame is held once. Episodes lie in an order that `rng` draws."""

    def __init__(
        self, params: OfflineParams, env: EnvParams, spaces: Spaces, rng: np.random.Generator
    ) -> None:
        self.spaces = spaces
        folder = dataset_folder(params.dataset, Path())
        metadata = read_metadata(folder)
        require_version(folder, metadata.get("rlpipe", {}).get("version", 0), _VERSION)
        self.steps: int = metadata["total_steps"]
        size, kind = math.prod(spaces.shape) // spaces.stack, np.uint8 if spaces.image else "f4"
        self._frames = np.zeros((self.steps + 1, size), kind)  # The last stays blank.
        action_kind = np.int64 if spaces.action_kind == "discrete" else np.float32
        self._actions = np.zeros((self.steps, *spaces.action_shape), action_kind)
        self._returns = np.zeros(self.steps, np.float32)
        self._ages = np.zeros(self.steps, np.int32)
        try:
            self._read(MinariStorage.read(folder), params, env, rng)
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise RlpipeError(f"agent.dataset: cannot use {params.dataset}: {error}") from error

    def _read(
        self,
        storage: MinariStorage,
        params: OfflineParams,
        env: EnvParams,
        rng: np.random.Generator,
    ) -> None:
        spaces, start = self.spaces, 0
        theirs = Spaces(**spaces.model_dump() | describe_actions(storage.action_space))
        if theirs != spaces:
            raise ValueError(f"its actions are {storage.action_space}, unlike those of {env.id}")
        reader = _Reader(storage.observation_space, env, spaces)
        for episode in storage.get_episodes(rng.permutation(storage.total_episodes).tolist()):
            rewards = episode["rewards"].clip(-1, 1) if params.clip_rewards else episode["rewards"]
            rows = slice(start, start := start + len(rewards))
            if not len(rewards):
                continue
            self._frames[rows] = reader.frames(episode["observations"], len(rewards))
            self._actions[rows] = episode["actions"] - spaces.action_start
            sums = accumulate(rewards[::-1].tolist(), lambda later, x: x + params.gamma * later)
            self._returns[rows] = list(sums)[::-1]
            self._ages[rows] = np.arange(len(rewards))
            if not all(
                np.isfinite(x[rows]).all() for x in (self._frames, self._actions, self._returns)
            ):
                raise ValueError(f"episode {episode['id']} holds a value that is not finite")
        if start != self.steps:
            raise ValueError(f"it holds {start:,} steps, and its metadata says {self.steps:,}")

    def lesson(self, rows: np.ndarray, device: torch.device) -> Lesson:
        back = np.arange(self.spaces.stack)[::-1]
        slots = np.where(back <= self._ages[rows, None], rows[:, None] - back, self.steps)
        observations = self._frames[slots].reshape(-1, *self.spaces.shape)
        parts = observations, self._actions[rows], self._returns[rows]
        return Lesson(*(torch.from_numpy(x).to(device) for x in parts))
