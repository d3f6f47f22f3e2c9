"""Atari games on ALE's native vector environment."""

from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rlpipe.envs.params import AtariParams, EnvParams
from rlpipe.envs.variants import VariantStacks
from rlpipe.errors import RlpipeError

_KWARGS = {
    "repeat_action_probability": "sticky",
    "frameskip": "frame_skip",
    "full_action_space": "full_action_space",
    "mode": "mode",
    "difficulty": "difficulty",
}


def is_atari(env: EnvParams, spec: EnvSpec) -> bool:
    """Whether `env` is an ALE game seen through its screen."""
    return spec.entry_point == "ale_py.env:AtariEnv" and env.kwargs.get("obs_type") != "ram"


def complete_atari(env: EnvParams, spec: EnvSpec) -> EnvParams:
    """`env` with what its id implies written out, and its `kwargs` folded into `atari`."""
    if unknown := sorted(env.kwargs.keys() - _KWARGS.keys() - {"max_num_frames_per_episode"}):
        raise RlpipeError(f"env.kwargs: ALE's vector environment has no {', '.join(unknown)}")
    if env.wrappers:
        raise RlpipeError("env.wrappers: ALE's vector environment takes none; use env.atari")
    kwargs: dict[str, Any] = spec.kwargs | env.kwargs
    settings: dict[str, Any] = {ours: kwargs.get(theirs) for theirs, ours in _KWARGS.items()}
    settings |= (env.atari or AtariParams()).model_dump(exclude_none=True)
    if not isinstance(settings["frame_skip"], int):
        raise RlpipeError(
            f"env.id: {env.id} skips a random number of frames, which ALE's vector environment "
            "cannot do. Set env.atari.frame_skip, or use the game's ALE/...-v5 id."
        )
    limit = kwargs["max_num_frames_per_episode"] // settings["frame_skip"]
    return env.model_copy(
        update={
            "atari": AtariParams(**settings),
            "kwargs": {},
            "stack": env.stack or 4,
            "max_episode_steps": env.max_episode_steps or limit,
        }
    )


class AtariEnvs(AtariVectorEnv):
    """Whole games with raw rewards. The emulators run on their own threads after `send`."""

    parts = ()
    has_lives = True
    reseed_after: int | None = 4096  # Seeding reloads the ROM, which costs as much as 170 steps.

    def __init__(self, env: EnvParams, game: str, count: int, threads: int) -> None:
        atari = env.atari
        assert atari and atari.frame_skip and atari.sticky is not None
        assert env.stack and env.max_episode_steps
        self.metadata = dict(self.metadata)  # The base class writes into a shared dictionary.
        super().__init__(
            game,
            count,
            num_threads=min(threads, count),
            autoreset_mode=AutoresetMode.SAME_STEP,
            max_num_frames_per_episode=env.max_episode_steps * atari.frame_skip,
            repeat_action_probability=atari.sticky,
            full_action_space=bool(atari.full_action_space),
            img_height=atari.size[0],
            img_width=atari.size[1],
            stack_num=1 if env.variant else env.stack,
            frameskip=atari.frame_skip,
            noop_max=atari.noops,
            use_fire_reset=atari.fire,
            reward_clipping=False,
        )
        self._stacks = None
        if env.variant:
            self._stacks = VariantStacks(env.variant, (count, env.stack, *atari.size))
            self.single_observation_space = Box(0, 255, (env.stack, *atari.size), np.uint8)
            self.observation_space = batch_space(self.single_observation_space, count)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations: Any
        observations, info = super().reset(seed=seed, options=options)
        if not self._stacks:
            return observations, info
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if seed is not None:
            seeds = seed + np.arange(mask.sum()) if np.isscalar(seed) else seed
            for index, own in zip(np.flatnonzero(mask), seeds, strict=True):
                self._stacks.seed(int(index), own)
        return self._stacks.restart(observations[:, 0], mask), info

    def reseed(self, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self.reset(seed=seeds[mask], options={"reset_mask": mask})[0]

    def recv(self) -> Any:
        observations: Any
        observations, rewards, terminated, truncated, info = super().recv()
        if self._stacks:
            frames, ended = observations[:, 0], terminated | truncated
            if ended.any():
                outcomes = np.where(ended[:, None, None], info["final_obs"][:, 0], frames)
                info["final_obs"] = self._stacks.push(outcomes)
                observations = self._stacks.restart(frames, ended)
            else:
                observations = self._stacks.push(frames)
        return observations, rewards, terminated, truncated, info

    def step(self, actions: np.ndarray) -> Any:
        self.send(np.asarray(actions))
        return self.recv()
