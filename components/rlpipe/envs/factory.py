"""From settings to running environments."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit

from rlpipe.envs.atari import AtariEnvs, complete_atari, is_atari
from rlpipe.envs.cartridge import Cartridge
from rlpipe.envs.observations import is_image
from rlpipe.envs.params import UNITY_ID, EnvParams, Spaces
from rlpipe.envs.pool import PooledEnvs, processes_for
from rlpipe.envs.python import Maker, PythonEnvs, make_wrapped
from rlpipe.envs.unity.scene import Scene, complete_unity
from rlpipe.envs.unity.vector import UnityEnvs
from rlpipe.errors import RlpipeError, suggestion
from rlpipe.plugins import import_named

# All offer `reseed(seeds, mask)`, `send(actions)` and `recv()`, with Gymnasium's vector spaces.
# `reseed_after` is the number of steps over which the cost of seeding one again is negligible, or
# None if that cannot be done. With `has_lives`, `info` counts them.
Envs = AtariEnvs | PythonEnvs | PooledEnvs | UnityEnvs


def find_spec(env_id: str) -> EnvSpec:
    """Gymnasium's entry for an id, after importing the module that the id names."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_named([env_id])
    try:
        namespace, base, version = parse_env_id(name)
        version = find_highest_version(namespace, base) if version is None else version
        return gym.registry[get_env_id(namespace, base, version)]
    except (KeyError, gym.error.Error):
        hint = suggestion(name, gym.registry)
        raise RlpipeError(f"env.id: Gymnasium has no environment '{name}'.{hint}") from None


def complete(env: EnvParams) -> EnvParams:
    """`env` with every setting that its id implies written out."""
    if env.id == UNITY_ID or env.unity:
        return complete_unity(env)
    spec = find_spec(env.id)
    if is_atari(env, spec):
        return complete_atari(env, spec)
    if env.atari:
        raise RlpipeError(f"env.atari: {env.id} is not an Atari game with screen observations")
    limit = env.max_episode_steps or spec.max_episode_steps
    return env.model_copy(update={"stack": env.stack or 1, "max_episode_steps": limit})


def _cartridge(env: EnvParams) -> gym.Env:
    assert env.atari and env.max_episode_steps
    return TimeLimit(Cartridge(find_spec(env.id).kwargs["game"], env.atari), env.max_episode_steps)


def _python_maker(env: EnvParams) -> Maker | None:
    if not (atari := env.atari):
        return None if env.unity else make_wrapped
    return None if atari.mode is None and atari.difficulty is None else _cartridge


def useful_processes(env: EnvParams, steps: int) -> int:
    """The `processes` for `make_envs` that suit about `steps` steps."""
    make = _python_maker(env := complete(env))
    return processes_for(env, make, steps) if make else 0


def make_envs(env: EnvParams, count: int, threads: int = 1, processes: int = 0) -> Envs:
    """`count` environments. Neither the emulators' `threads` nor `processes` changes a result."""
    env = complete(env)
    if env.unity:
        return UnityEnvs(env, count)
    if not (make := _python_maker(env)):
        return AtariEnvs(env, find_spec(env.id).kwargs["game"], count, threads)
    envs = PooledEnvs(env, count, make, processes) if processes else PythonEnvs(env, count, make)
    if env.atari:
        envs.reseed_after, envs.has_lives = AtariEnvs.reseed_after, True
    return envs


def describe_actions(space: Any) -> dict[str, Any]:
    if isinstance(space, Discrete):
        count, start = int(space.n), int(space.start)
        return {"action_kind": "discrete", "action_count": count, "action_start": start}
    if not (isinstance(space, Box) and space.dtype.kind == "f"):
        return {"action_kind": "other", "action_count": 0}
    if max(np.abs(space.low).max(), np.abs(space.high).max()) >= np.finfo(np.float32).max:
        return {"action_kind": "unbounded", "action_count": space.low.size}
    # Policies act in float32, so the bounds are rounded inwards.
    low, high = space.low.astype(np.float32), space.high.astype(np.float32)
    low = np.where(low < space.low, np.nextafter(low, high), low)
    high = np.where(high > space.high, np.nextafter(high, low), high)
    return {
        "action_kind": "continuous",
        "action_count": low.size,
        "action_shape": space.shape,
        "action_low": low.flatten().tolist(),
        "action_high": high.flatten().tolist(),
    }


def describe_spaces(envs: Envs | Scene, env: EnvParams) -> Spaces:
    return Spaces(
        shape=envs.single_observation_space.shape or (),
        image=is_image(envs.single_observation_space),
        stack=complete(env).stack or 1,
        parts=envs.parts,
        **describe_actions(envs.single_action_space),
    )


def random_actions(envs: Envs, seed: int) -> gym.Space:
    """The batched action space, seeded for `sample`."""
    envs.action_space.seed(seed)
    return envs.action_space
