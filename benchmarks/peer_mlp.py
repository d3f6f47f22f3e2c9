"""Stable-Baselines3's or SBX's counterpart of one of our resolved train stages with an MLP.

Prints its steps/s after the warm-up. SBX's compilation is left out of the time.

    python benchmarks/peer_mlp.py models/resolve/train/bench_ddpg/0.json THREADS|sbx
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


def _off_policy(spec: Any) -> dict[str, Any]:
    agent, size = spec["agent"], spec["spaces"]["action_count"]
    settings = {
        "learning_starts": spec["warmup_steps"],
        "batch_size": agent["batch_size"],
        "tau": agent["tau"],
        "train_freq": 1,
        "gradient_steps": int(agent["updates_per_step"] * spec["env"]["count"]),
        "policy_kwargs": {"net_arch": agent["network"]["hidden"]},
    }
    if "noise" in agent:
        sigma = np.full(size, agent["noise"]["sigma"])
        settings["action_noise"] = NormalActionNoise(np.zeros(size), sigma)
    return settings


def _on_policy(agent: Any) -> dict[str, Any]:
    settings = {
        "n_steps": agent["rollout_steps"],
        "gae_lambda": agent["gae_lambda"],
        "ent_coef": agent["entropy_weight"],
        "policy_kwargs": {"net_arch": agent["network"]["hidden"], "activation_fn": torch.nn.ReLU},
    }
    if agent["algorithm"] == "ppo":
        return settings | {"batch_size": agent["batch_size"], "n_epochs": agent["epochs"]}
    return settings | {"use_rms_prop": agent["optimizer"] == "rmsprop"}


def main(spec: Any, threads: str) -> None:
    library = importlib.import_module("sbx" if threads == "sbx" else "stable_baselines3")
    if threads != "sbx":
        torch.set_num_threads(int(threads))
    agent, count = spec["agent"], spec["env"]["count"]
    on_policy = "rollout_steps" in agent
    model = getattr(library, agent["algorithm"].upper().replace("A3C", "A2C"))(
        "MlpPolicy",
        make_vec_env(spec["env"]["id"], count, seed=spec["seed"]),
        learning_rate=agent.get("lr") or agent["critic_lr"],
        gamma=agent["gamma"],
        seed=spec["seed"],
        **(_on_policy(agent) if on_policy else _off_policy(spec)),
    )
    steps = spec["train"]["steps"] - spec["warmup_steps"]
    if not on_policy:
        model.learn(spec["warmup_steps"] + _UNTIMED_STEPS * count)
        steps -= _UNTIMED_STEPS * count
    started = time.perf_counter()
    model.learn(steps, reset_num_timesteps=on_policy)
    rate, updates = steps / (time.perf_counter() - started), model._n_updates
    if agent["algorithm"] == "ppo":  # It counts epochs.
        updates *= agent["rollout_steps"] * count // agent["batch_size"]
    print(json.dumps({"steps_per_second": rate, "updates": updates}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2])
