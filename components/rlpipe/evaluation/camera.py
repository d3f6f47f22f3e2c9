"""Watching a policy play."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from rlpipe.envs.factory import complete
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.envs.python import PythonEnvs, make_wrapped
from rlpipe.envs.variants import alter
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.arena import open_arena
from rlpipe.evaluation.episodes import Played
from rlpipe.policy import Policy

_USUAL_RATE = 15


class NothingToShow(RlpipeError):
    def __init__(self) -> None:
        super().__init__("the environment has no images, and no rgb_array among its render_modes")


class Shot(NamedTuple):
    """The moment before an action."""

    picture: np.ndarray | None
    """Bytes [height, width, 3]; None if the environment neither draws nor shows images."""
    observation: np.ndarray
    rate: float
    """Shots per second at the speed of play."""


def _drawing(env: EnvParams) -> EnvParams:
    """`env`, set to draw itself if it can."""
    if env.unity:
        return env
    if atari := env.atari:  # Only games stepped from Python give their screen.
        atari = atari.model_copy(update={"difficulty": atari.difficulty or 0})
        return env.model_copy(update={"atari": atari})
    with closing(make_wrapped(env)) as plain:
        if "rgb_array" not in plain.metadata.get("render_modes", ()):
            return env
    return env.model_copy(update={"kwargs": env.kwargs | {"render_mode": "rgb_array"}})


def _newest_frame(observation: np.ndarray, spaces: Spaces) -> np.ndarray | None:
    if not spaces.picture:
        return None
    channels, *size = spaces.picture
    pixels = observation.reshape(spaces.stack, -1)[-1, : np.prod(spaces.picture) // spaces.stack]
    planes = [0, 1, 2] if channels // spaces.stack >= 3 else [0, 0, 0]
    return np.moveaxis(pixels.reshape(-1, *size)[planes], 0, -1).astype(np.uint8)


class _Watched:
    """A player that shows what it is about to act on."""

    def __init__(self, policy: Policy, show: Callable[[np.ndarray], None]) -> None:
        self.policy, self.show, self.memory_size = policy, show, policy.memory_size

    def step(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.show(observations[0])
        return self.policy.step(observations, memory)


def watch(
    policy: Policy,
    env: EnvParams,
    seeds: Sequence[int],
    epsilon: float,
    show: Callable[[Shot], None],
) -> list[Played]:
    """Play an episode per seed, one after another. `show` may raise to end them."""
    env = _drawing(complete(env))
    with closing(open_arena(env, 1)) as arena:
        arena.require_spaces(seeds[0], policy.spaces, "the environment")
        venue, rng = arena.venue(seeds[0]), np.random.default_rng(seeds[0])

        def shoot(observation: np.ndarray) -> None:
            picture, rate = _newest_frame(observation, policy.spaces), _USUAL_RATE
            if isinstance(venue, PythonEnvs) and venue.render_mode == "rgb_array":
                picture = np.asarray(venue.envs[0].render(), np.uint8)[..., :3]
                rate = venue.metadata.get("render_fps") or rate
                if env.variant:
                    picture = np.moveaxis(
                        alter(np.moveaxis(picture, -1, 0), env.variant, rng), 0, -1
                    )
            show(Shot(picture, observation.copy(), rate))

        return arena.play(_Watched(policy, shoot), seeds, epsilon)
