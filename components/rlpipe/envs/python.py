"""Any other Gymnasium environment, stepped in this process."""

import pkgutil
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation

from rlpipe.envs.params import EnvParams
from rlpipe.envs.variants import Variant
from rlpipe.errors import RlpipeError


def is_image(space: gym.Space) -> bool:
    """A uint8 box of two or three axes that spans 0 to 255."""
    return (
        isinstance(space, Box)
        and space.dtype == np.uint8
        and len(space.shape) in (2, 3)
        and bool((space.high == 255).all())
    )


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
        try:
            wrap = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise RlpipeError(f"env.wrappers: cannot find {wrapper.name}: {error}") from error
        if not (isinstance(wrap, type) and issubclass(wrap, gym.Wrapper)):
            raise RlpipeError(f"env.wrappers: {wrapper.name} is not a gymnasium.Wrapper class")
        if issubclass(wrap, gym.wrappers.NormalizeObservation):
            raise RlpipeError(
                f"env.wrappers: the running statistics of {wrapper.name} would not be saved with "
                "the policy. Remove it: agent.network.normalize does the same job."
            )
        made = wrap(made, **wrapper.kwargs)
    return made


def channels_first(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[None]
    return np.moveaxis(image, -1, 0) if image.shape[-1] < image.shape[0] else image


def _transform(env: gym.Env, change: Any) -> gym.Env:
    space = env.observation_space
    assert isinstance(space, Box)
    low, high = change(space.low), change(space.high)
    return TransformObservation(env, change, Box(low, high, dtype=low.dtype.type))


def _preprocess(made: gym.Env, env: EnvParams) -> gym.Env:
    if is_image(made.observation_space):
        made = _transform(made, lambda image: channels_first(np.asarray(image)))
        if env.variant:
            made = Variant(made, env.variant)
    elif env.variant:
        raise RlpipeError(f"env.variant: {env.variant} needs images, and {env.id} gives none")
    else:
        if not made.observation_space.is_np_flattenable:
            raise RlpipeError(f"env.id: observations {made.observation_space} have no fixed size")
        if not (isinstance(made.observation_space, Box) and made.observation_space.shape):
            made = FlattenObservation(made)
        if made.observation_space.dtype != np.float32:
            limit = np.finfo(np.float32).max
            space: Any = made.observation_space
            low, high = np.clip(np.array([space.low, space.high], float), -limit, limit)
            as_float = Box(low.astype(np.float32), high.astype(np.float32))
            made = TransformObservation(made, lambda value: np.asarray(value, np.float32), as_float)
    if env.stack and env.stack > 1:
        made = FrameStackObservation(made, env.stack, padding_type="zero")
        made = _transform(made, np.concatenate)
    return made


class PythonEnvs(SyncVectorEnv):
    """Environments that reset within the step that ends an episode."""

    reseed_after = 512

    def __init__(
        self, env: EnvParams, count: int, make: Callable[[EnvParams], gym.Env] = make_wrapped
    ) -> None:
        super().__init__(
            [lambda: _preprocess(make(env), env)] * count, autoreset_mode=AutoresetMode.SAME_STEP
        )

    def reseed(self, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
        options = None if mask.all() else {"reset_mask": mask}
        observations: Any = self.reset(seed=seeds.tolist(), options=options)[0]
        return observations

    def send(self, actions: np.ndarray) -> None:
        self._sent = actions

    def recv(self) -> Any:
        return self.step(self._sent)
