"""Stable-Baselines3's DQN with the settings of one of our resolved train stages.

It gets the same network, loss, batch size, update ratio and n-step returns, and the same native
vector environment, which is faster than its own Atari wrappers. Prints its steps/s after warm-up.

    python benchmarks/peer_dqn.py models/resolve/train/pong/0.json THREADS
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.dqn.policies import CnnPolicy, QNetwork
from torch import Tensor, nn

from rlpipe.envs.factory import make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.machine import usable_cores
from rlpipe.networks.network import CONVOLUTIONS
from rlpipe.params import Json
from rlpipe.stages.params import TrainSpec


class NativeAtari(VecEnv):
    def __init__(self, env: EnvParams) -> None:
        self.envs = make_envs(env, env.count, usable_cores())
        spaces = self.envs.single_observation_space, self.envs.single_action_space
        super().__init__(env.count, *spaces)

    def reset(self) -> np.ndarray:
        return self.envs.reset(seed=0)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.envs.send(actions)

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self.envs.recv()
        infos = [{} for _ in rewards]
        for i in np.flatnonzero(terminated | truncated):
            infos[i]["terminal_observation"] = info["final_obs"][i]
            infos[i]["TimeLimit.truncated"] = not terminated[i]
        return observations, np.sign(rewards), terminated | truncated, infos

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[None]:
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    set_attr = env_method = None


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space: Box, network: Json) -> None:
        super().__init__(space, network["hidden"][-1])
        layers, channels = [], space.shape[0]
        for filters, kernel, stride in CONVOLUTIONS[network["encoder"]]:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()]
            channels = filters
        layers.append(nn.Flatten())
        width = nn.Sequential(*layers)(torch.zeros(1, *space.shape)).shape[1]
        for units in network["hidden"]:
            norm = [nn.LayerNorm(units)] if network["norm"] == "layer" else []
            layers += [nn.Linear(width, units), *norm, nn.ReLU()]
            width = units
        self.layers = nn.Sequential(*layers)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


class DuelingQNetwork(QNetwork):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.q_net = nn.Linear(self.features_dim, int(self.action_space.n) + 1)

    def forward(self, observations: Tensor) -> Tensor:
        outputs = super().forward(observations)
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantages - advantages.mean(1, keepdim=True)


class DuelingPolicy(CnnPolicy):
    def make_q_net(self) -> QNetwork:
        return DuelingQNetwork(**self._update_features_extractor(self.net_args)).to(self.device)


def main(spec: TrainSpec, threads: int) -> None:
    torch.set_num_threads(threads)
    agent = spec.agent
    updates = agent["updates_per_step"] * spec.env.count
    if agent["double"] or agent["action_gap"] or agent["prioritized"]["alpha"] or updates % 1:
        sys.exit("Stable-Baselines3 lacks a setting of this DQN, or needs whole updates per step")
    model = DQN(
        DuelingPolicy if agent["dueling"] else CnnPolicy,
        NativeAtari(spec.env),
        learning_rate=agent["lr"],
        buffer_size=min(agent["replay_capacity"], spec.train.steps),
        learning_starts=spec.warmup_steps,
        batch_size=agent["batch_size"],
        gamma=agent["gamma"],
        n_steps=agent["n_step"],
        train_freq=1,
        gradient_steps=int(updates),
        target_update_interval=agent["target_every"],
        exploration_fraction=agent["epsilon_steps"] / spec.train.steps,
        exploration_final_eps=agent["epsilon_end"],
        policy_kwargs={
            "features_extractor_class": Encoder,
            "features_extractor_kwargs": {"network": agent["network"]},
        },
        device="cpu" if spec.train.device == "cpu" else "auto",
        seed=spec.seed,
    )
    model.learn(spec.warmup_steps)
    started = time.perf_counter()
    model.learn(spec.train.steps - spec.warmup_steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - started
    result = {
        "steps_per_second": (model.num_timesteps - spec.warmup_steps) / seconds,
        "updates": model._n_updates,
        "parameters": sum(weight.numel() for weight in model.q_net.parameters()),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(TrainSpec.parse(Path(sys.argv[1]).read_bytes()), int(sys.argv[2]))
