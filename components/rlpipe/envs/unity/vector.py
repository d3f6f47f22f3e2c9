"""A scene whose agents all ask at once, as a vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlpipe.envs.params import EnvParams, Part
from rlpipe.envs.unity.scene import Scene
from rlpipe.errors import RlpipeError


class UnityEnvs(VectorEnv):
    """A player takes a seed only as it starts, so it starts at a reset. Its spaces follow then."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    has_lives = False
    reseed_after: int | None = None
    parts: tuple[Part, ...]
    scene: Scene

    def __init__(self, env: EnvParams, count: int) -> None:
        self.env, self.num_envs = env, count

    def reseed(self, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self.close_extras()
        self.scene = scene = Scene(self.env, int(seeds[0]))
        self.parts = scene.parts
        self.single_observation_space = scene.single_observation_space
        self.single_action_space = scene.single_action_space
        self.observation_space = batch_space(scene.single_observation_space, self.num_envs)
        self.action_space = batch_space(scene.single_action_space, self.num_envs)
        return self.observations()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return self.reseed(self.np_random.integers(2**31, size=1), np.ones(1, bool)), {}

    def observations(self) -> np.ndarray:
        """By slot. The rows of agents that are not asking repeat another's."""
        if self.scene.slots > self.num_envs:
            raise RlpipeError(
                f"env.count: the scene has {self.scene.slots} agents, and not {self.num_envs}"
            )
        rows = [self.scene.asking[0].observation] * self.num_envs
        for agent in self.scene.asking:
            rows[agent.slot] = agent.observation
        return np.array(rows)

    def send(self, actions: np.ndarray) -> None:
        self.scene.send(np.asarray(actions)[[agent.slot for agent in self.scene.asking]])

    def recv(self) -> Any:
        moves = sorted(self.scene.receive(), key=lambda move: move.agent.slot)
        if self.scene.staggered or len(moves) != self.num_envs:
            raise RlpipeError(
                f"{len(self.scene.asking)} of the scene's {self.num_envs} agents asked for a "
                "decision without the others. To train on that, set env.unity.staggered."
            )
        *_, rewards, terminated, ended, outcomes = zip(*moves, strict=True)
        flags = np.array(terminated), np.array(ended) & ~np.array(terminated)
        return self.observations(), np.array(rewards), *flags, {"final_obs": outcomes}

    def step(self, actions: np.ndarray) -> Any:
        self.send(actions)
        return self.recv()

    def close_extras(self, **_: Any) -> None:
        if hasattr(self, "scene"):
            self.scene.close()
