"""Stable-Baselines3 with its Zoo's settings, until greedy play reaches a score or time is up.

    python benchmarks/peer_zoo.py models/resolve/train/RUN/0.json RECIPE GOAL SECONDS

It plays the validation episodes of our run. The settings are those of DLR-RM/rl-baselines3-zoo at
22e3ff2.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise

from peer_atari import NativeAtari
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.evaluation.arena import open_arena
from rlpipe.evaluation.episodes import summarize
from rlpipe.machine import usable_cores
from rlpipe.stages.params import TrainSpec

# The algorithm, its steps, the steps between validations, and its settings.
RECIPES: dict[str, tuple[Any, int, int, dict[str, Any]]] = {
    "cartpole_dqn": (
        sb3.DQN,
        50_000,
        5000,
        {
            "learning_rate": 2.3e-3,
            "batch_size": 64,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_interval": 10,
            "train_freq": 256,
            "gradient_steps": 128,
            "exploration_fraction": 0.16,
            "exploration_final_eps": 0.04,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "pendulum_ddpg": (
        sb3.DDPG,
        20_000,
        2000,
        {
            "gamma": 0.98,
            "buffer_size": 200_000,
            "learning_starts": 10_000,
            "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
            "learning_rate": 1e-3,
            "policy_kwargs": {"net_arch": [400, 300]},
        },
    ),
    "pendulum_sac": (sb3.SAC, 20_000, 1000, {"learning_rate": 1e-3}),
    "pong_dqn": (
        sb3.DQN,
        10_000_000,
        50_000,
        {
            "buffer_size": 100_000,
            "learning_rate": 1e-4,
            "batch_size": 32,
            "learning_starts": 100_000,
            "target_update_interval": 1000,
            "train_freq": 4,
            "exploration_fraction": 0.1,
            "exploration_final_eps": 0.01,
        },
    ),
}


class Referee(BaseCallback):
    memory_size = 0

    def __init__(self, spec: TrainSpec, every: int, goal: float, seconds: float) -> None:
        super().__init__()
        episodes = spec.train.validation.episodes
        self.arena, self.best = open_arena(spec.env, episodes), -np.inf
        self.seeds = [derive_seed(spec.seed, Purpose.VALIDATE, x) for x in range(episodes)]
        self.every, self.goal, self.deadline = every, goal, time.monotonic() + seconds

    def step(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.model.predict(observations, deterministic=True)[0], memory

    def _on_step(self) -> bool:
        late = time.monotonic() > self.deadline
        learning = self.num_timesteps > self.model.learning_starts
        if late or (learning and self.num_timesteps % self.every == 0):
            self.best = max(self.best, summarize(self.arena.play(self, self.seeds))["return_mean"])
        return not late and self.best < self.goal


def main(spec: TrainSpec, recipe: str, goal: float, seconds: float) -> None:
    algorithm, steps, every, settings = RECIPES[recipe]
    torch.set_num_threads(1 if recipe == "cartpole_dqn" else usable_cores())  # The faster.
    policy, env = "MlpPolicy", spec.env.id
    if atari := spec.env.atari:
        full = spec.env.model_copy(update={"atari": atari.model_copy(update={"size": (84, 84)})})
        spec = spec.model_copy(update={"env": full})
        policy, env = "CnnPolicy", NativeAtari(full.model_copy(update={"count": 1}))
    model = algorithm(policy, env, seed=spec.seed, **settings)
    model.learn(steps, referee := Referee(spec, every, goal, seconds))
    print(json.dumps({"steps": model.num_timesteps, "best": referee.best}))


if __name__ == "__main__":
    main(TrainSpec.parse(Path(sys.argv[1]).read_bytes()), sys.argv[2], *map(float, sys.argv[3:]))
