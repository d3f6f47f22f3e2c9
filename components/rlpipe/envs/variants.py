"""Changed looks of one task, as targets for transfer."""

from typing import Any

import gymnasium as gym
import numpy as np

_NOISE = 16  # The most grey levels by which `noisy` moves a pixel, either way.


def alter(frame: np.ndarray, variant: str, rng: np.random.Generator) -> np.ndarray:
    """A uint8 frame whose last axis is its width, as `variant` shows it."""
    if variant == "mirrored":
        return frame[..., ::-1]
    if variant == "inverted":
        return ~frame
    noise = rng.integers(-_NOISE, _NOISE, frame.shape, np.int16, endpoint=True)
    return (frame + noise).clip(0, 255).astype(np.uint8)


def noise_source(seed: int | None) -> np.random.Generator:
    """Apart from the generator that an environment makes from the same seed."""
    return np.random.default_rng(None if seed is None else [seed, 2])


class Variant(gym.ObservationWrapper):
    def __init__(self, env: gym.Env, variant: str) -> None:
        super().__init__(env)
        self._variant, self._rng = variant, noise_source(None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._rng = noise_source(seed)
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return alter(observation, self._variant, self._rng)


class VariantStacks:
    """Frame stacks of parallel environments. A frame is altered once, as it joins its stack."""

    def __init__(self, variant: str, shape: tuple[int, ...]) -> None:
        """`shape` is [environment, stack, height, width]."""
        self._variant, self._stacks = variant, np.zeros(shape, np.uint8)
        self._rngs = [noise_source(None) for _ in self._stacks]

    def seed(self, index: int, seed: int) -> None:
        self._rngs[index] = noise_source(seed)

    def push(self, frames: np.ndarray) -> np.ndarray:
        self._stacks[:, :-1] = self._stacks[:, 1:]
        return self._fill(frames, np.ones(len(frames), bool))

    def restart(self, frames: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._stacks[mask] = 0
        return self._fill(frames, mask)

    def _fill(self, frames: np.ndarray, mask: np.ndarray) -> np.ndarray:
        for index in np.flatnonzero(mask):
            self._stacks[index, -1] = alter(frames[index], self._variant, self._rngs[index])
        return self._stacks.copy()
