"""Stable-Baselines3's or SBX's DDPG with the settings of one of our resolved train stages.

Prints its steps/s after the warm-up. SBX's compilation is left out of the time.

    python benchmarks/peer_ddpg.py models/resolve/train/bench_ddpg/0.json THREADS|sbx
"""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise

_UNTIMED_STEPS = 20


def main(spec: Any, threads: str) -> None:
    library = importlib.import_module("sbx" if threads == "sbx" else "stable_baselines3")
    if threads != "sbx":
        torch.set_num_threads(int(threads))
    agent, count, size = spec["agent"], spec["env"]["count"], spec["spaces"]["action_count"]
    model = library.DDPG(
        "MlpPolicy",
        make_vec_env(spec["env"]["id"], count, seed=spec["seed"]),
        learning_rate=agent["critic_lr"],
        learning_starts=spec["warmup_steps"],
        batch_size=agent["batch_size"],
        tau=agent["tau"],
        gamma=agent["gamma"],
        train_freq=1,
        gradient_steps=int(agent["updates_per_step"] * count),
        action_noise=NormalActionNoise(np.zeros(size), np.full(size, agent["noise"]["sigma"])),
        policy_kwargs={"net_arch": agent["network"]["hidden"]},
        seed=spec["seed"],
    )
    model.learn(spec["warmup_steps"] + _UNTIMED_STEPS * count)
    steps, started = spec["train"]["steps"] - model.num_timesteps, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    rate = steps / (time.perf_counter() - started)
    print(json.dumps({"steps_per_second": rate, "updates": model._n_updates}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2])
