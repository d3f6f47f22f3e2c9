"""What Stable-Baselines3's DQN needs to do our work on Atari: the same network, and ALE's native
vector environment, which is faster than its own wrappers.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.dqn.policies import CnnPolicy, QNetwork
from torch import Tensor, nn

from rlpipe.envs.factory import make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.machine import usable_cores
from rlpipe.networks.network import CONVOLUTIONS
from rlpipe.params import Json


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
