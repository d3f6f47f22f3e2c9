"""Any other Gymnasium environment, stepped in this process."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation, TransformObservation

from rlpipe.envs.observations import channels_first, encode, frame_space, is_image, parts_of
from rlpipe.envs.params import EnvParams, Part
from rlpipe.envs.variants import Variant
from rlpipe.errors import RlpipeError
from rlpipe.plugins import import_named

Maker = Callable[[EnvParams], gym.Env]


def layers(made: gym.Env) -> Iterator[gym.Env]:
    """The environment, and then each wrapper around it."""
    if isinstance(made, gym.Wrapper):
        yield from layers(made.env)
    yield made


def make_wrapped(env: EnvParams) -> gym.Env:
    """One environment inside the user's wrappers, before our preprocessing."""
    kwargs: dict[str, Any] = env.kwargs
    try:
        made = gym.make(
            env.id, max_episode_steps=env.max_episode_steps, disable_env_checker=True, **kwargs
        )
    except gym.error.DependencyNotInstalled as error:
        raise RlpipeError(f"env.id: {env.id} cannot start: {error}") from error
    for wrapper in env.wrappers:
        name = wrapper.name if ":" in wrapper.name else f"gymnasium.wrappers:{wrapper.name}"
        import_named([name])
        try:
            wrap = pkgutil.resolve_name(name)
        except AttributeError as error:
            raise RlpipeError(f"env.wrappers: cannot find {wrapper.name}: {error}") from error
        if not (isinstance(wrap, type) and issubclass(wrap, gym.Wrapper)):
            raise RlpipeError(f"env.wrappers: {wrapper.name} is not a gymnasium.Wrapper class")
        made = wrap(made, **wrapper.kwargs)
    return made


def stacked(space: Box, stack: int) -> Box:
    low, high = np.concatenate([space.low] * stack), np.concatenate([space.high] * stack)
    return Box(low, high, dtype=low.dtype.type)


def _preprocess(made: gym.Env, env: EnvParams, parts: tuple[Part, ...]) -> gym.Env:
    space = frame_space(made.observation_space, parts)
    if parts:
        made = TransformObservation(made, partial(encode, parts), space)
    elif is_image(space):
        made = TransformObservation(made, lambda x: channels_first(np.asarray(x)), space)
    elif space is not made.observation_space:
        made = TransformObservation(made, lambda x: np.asarray(x, np.float32), space)
    if env.variant:
        if not is_image(space):
            raise RlpipeError(f"env.variant: {env.variant} needs images, and {env.id} gives none")
        made = Variant(made, env.variant)
    if env.stack and env.stack > 1:
        made = FrameStackObservation(made, env.stack, padding_type="zero")
        made = TransformObservation(made, np.concatenate, stacked(space, env.stack))
    return made


class PythonEnvs(SyncVectorEnv):
    """Environments that reset within the step that ends an episode."""

    has_lives = False
    reseed_after: int | None = 512

    def __init__(self, env: EnvParams, count: int, make: Maker = make_wrapped) -> None:
        def build() -> gym.Env:
            made = make(env)
            self.parts = parts_of(made.observation_space)
            return _preprocess(made, env, self.parts)

        super().__init__([build] * count, autoreset_mode=AutoresetMode.SAME_STEP)

    def reseed(self, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
        options = None if mask.all() else {"reset_mask": mask}
        observations: Any = self.reset(seed=seeds.tolist(), options=options)[0]
        return observations

    def send(self, actions: np.ndarray) -> None:
        self._sent = actions

    def recv(self) -> Any:
        return self.step(self._sent)
