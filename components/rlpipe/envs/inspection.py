"""Checking a Python environment and its wrappers, and pointing at the line that is at fault."""

import copy
import inspect
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers.utils import RunningMeanStd

from rlpipe.envs.observations import encode, parts_of
from rlpipe.envs.params import EnvParams
from rlpipe.envs.python import layers, make_wrapped
from rlpipe.errors import RlpipeError
from rlpipe.plugins import line_text, users_line

UNREPEATABLE = "Runs will not be repeatable"
_RESULTS = {
    "reset": "observation, info",
    "step": "observation, reward, terminated, truncated, info",
}
_STEPS = 10


def _definition(layer: object, method: str | None) -> str:
    """Where the layer's class defines `method`, or the hook that Gymnasium calls from it."""
    kind, own = type(layer), (method, "observation", "reward", "action")
    found = (getattr(kind, name, None) for name in own if method and name)
    theirs = (x for x in found if inspect.isfunction(x) and not x.__module__.startswith("gymnas"))
    try:
        place = next(theirs, kind)
        return line_text(inspect.getfile(place), inspect.getsourcelines(place)[1])
    except (OSError, TypeError):  # It was not written in Python.
        return ""


@contextmanager
def _blaming(layer: object, method: str | None = None) -> Iterator[None]:
    try:
        yield
    except RlpipeError:
        raise
    except Exception as error:
        checks = " ".join(frame.name for frame in traceback.extract_tb(error.__traceback__))
        method = method or next((name for name in _RESULTS if name in checks), None)
        place = users_line(error) or _definition(layer, method)
        raise RlpipeError(
            f"{type(layer).__name__} fails Gymnasium's API: {type(error).__name__}: {error}{place}"
        ) from error


def _checked(layer: gym.Env, method: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    space, names = layer.observation_space, _RESULTS[method]
    with _blaming(layer, method):
        result = getattr(layer, method)(*arguments, **keywords)
        if not (isinstance(result, tuple) and len(result) == len(names.split())):
            raise ValueError(f"{method} should return ({names})")
        if not isinstance(result[-1], dict):
            raise ValueError(f"info should be a dict, and is {result[-1]!r:.60}")
        if method == "step" and not all(np.ndim(x) == 0 and x is not None for x in result[1:4]):
            raise ValueError(f"reward, terminated and truncated should be scalars: {result[1:4]}")
        if space.shape is not None and np.shape(result[0]) != space.shape:
            raise ValueError(f"it gave shape {np.shape(result[0])}, and its space is {space}")
    return result


def _sights(layer: gym.Env) -> list[Any]:
    """The observations of the same few steps at every call."""
    layer.action_space.seed(0)
    seen = [copy.deepcopy(_checked(layer, "reset", seed=0)[0])]
    for _ in range(_STEPS):
        observation, _, *ends, _ = _checked(layer, "step", layer.action_space.sample())
        seen.append(copy.deepcopy(observation))
        if any(ends):
            break
    return seen


class _Tap(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.passed: list[Any] = []

    def observation(self, observation: Any) -> Any:
        self.passed.append(copy.deepcopy(observation))
        return observation


def _shows_history(env: EnvParams, depth: int) -> bool:
    """Whether a wrapper shows the same steps alike when it is new, and otherwise once it is not."""
    with closing(make_wrapped(env)) as one, closing(make_wrapped(env)) as other:
        layer: Any = list(layers(one))[depth]
        layer.env = tap = _Tap(layer.env)
        first, middle = _sights(layer), len(tap.passed)
        return (
            not data_equivalence(tuple(first), tuple(_sights(layer)), True)
            and data_equivalence(tuple(tap.passed[:middle]), tuple(tap.passed[middle:]), True)
            and data_equivalence(tuple(first), tuple(_sights(list(layers(other))[depth])), True)
        )


def _check_layers(env: EnvParams, made: gym.Env) -> None:
    for depth, layer in enumerate(layers(made)):
        with _blaming(layer):
            spaces = layer.observation_space, layer.action_space
            if not all(isinstance(space, gym.Space) for space in spaces):
                raise TypeError("observation_space and action_space should be gymnasium.spaces")
        repeats = data_equivalence(tuple(_sights(layer)), tuple(_sights(layer)), True)
        running = any(isinstance(value, RunningMeanStd) for value in vars(layer).values())
        if depth and (running or (not repeats and _shows_history(env, depth))):
            raise RlpipeError(
                f"env.wrappers: the running statistics of {type(layer).__name__} would not be "
                "saved with the policy. Remove it: agent.network.normalize scales observations, "
                f"and PPO and A3C have agent.scale_rewards.{_definition(layer, None)}"
            )
    if parts := parts_of(made.observation_space):
        with _blaming(made, "reset"):
            encode(parts, made.reset(seed=0)[0])
    if not repeats:
        warnings.warn(f"{UNREPEATABLE}: one seed gave different observations.", stacklevel=1)


def inspect_env(env: EnvParams) -> list[str]:
    """Returns warnings. An environment that only fails to repeat itself can still be trained."""
    with closing(make_wrapped(env)) as made, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        _check_layers(env, made)
        with _blaming(made.unwrapped):
            try:
                check_env(made.unwrapped, skip_render_check=True, skip_close_check=True)
            except AssertionError as error:
                if not re.search("deterministic|random number generator", str(error), re.I):
                    raise
                warnings.warn(f"{UNREPEATABLE}: {error}", stacklevel=1)
    plain = (re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught)
    return sorted(set(plain))
