"""Stable-Baselines3's or SBX's counterpart of one of our resolved train stages.

    python benchmarks/peer.py models/resolve/train/RUN/0.json sb3|sbx [THREADS VECTOR_ENV]

Prints its steps/s, less the warm-up and the first updates, during which SBX compiles. Without the
last two arguments, it tries each choice briefly and prints the fastest.
"""

import importlib
import json
import sys
import time
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise

from rlpipe.machine import usable_cores
from rlpipe.params import Json

_UNTIMED_TICKS = 10


def _off_policy(spec: Json) -> Json:
    agent, steps = spec["agent"], spec["train"]["steps"]
    settings = {
        "buffer_size": min(agent["replay_capacity"], steps),
        "learning_starts": spec["warmup_steps"],
        "batch_size": agent["batch_size"],
        "tau": agent["tau"],
        "n_steps": agent["n_step"],
        "train_freq": 1,
        "gradient_steps": int(agent["updates_per_step"] * spec["env"]["count"]),
    }
    if "noise" in agent:
        sigma = np.full(spec["spaces"]["action_count"], agent["noise"]["sigma"])
        settings["action_noise"] = NormalActionNoise(np.zeros_like(sigma), sigma)
    if agent["algorithm"] == "dqn":
        if agent["double"] or agent["action_gap"] or agent["prioritized"]["alpha"]:
            sys.exit("the peers lack a setting of this DQN")
        settings["target_update_interval"] = agent["target_every"]
        settings["exploration_fraction"] = agent["epsilon_steps"] / steps
        settings["exploration_final_eps"] = agent["epsilon_end"]
    return settings


def _on_policy(agent: Json) -> Json:
    settings = {
        "n_steps": agent["rollout_steps"],
        "gae_lambda": agent["gae_lambda"],
        "ent_coef": agent["entropy_weight"],
    }
    if agent["algorithm"] == "ppo":
        return settings | {"batch_size": agent["batch_size"], "n_epochs": agent["epochs"]}
    return settings | {"use_rms_prop": agent["optimizer"] == "rmsprop"}


def _model(spec: Json, library: str, vector: str) -> Any:
    agent, env, network = spec["agent"], spec["env"], spec["agent"]["network"]
    policy: Any = "CnnPolicy" if env["atari"] else "MlpPolicy"
    shape = {"net_arch": network["hidden"]}
    if library == "sb3":
        shape["activation_fn"] = torch.nn.ReLU
    else:
        shape["activation_fn"] = importlib.import_module("flax.linen").relu
    if env["atari"]:
        from peer_atari import DuelingPolicy, Encoder, NativeAtari
        from rlpipe.envs.params import EnvParams

        envs = NativeAtari(EnvParams(**env))
        if library == "sb3":
            policy = DuelingPolicy if agent["dueling"] else policy
            shape = {"features_extractor_class": Encoder}
            shape["features_extractor_kwargs"] = {"network": network}
    else:
        options = {"start_method": "fork"} if vector == "SubprocVecEnv" else {}
        kind = getattr(vec_env, vector)
        envs = make_vec_env(env["id"], env["count"], 0, vec_env_cls=kind, vec_env_kwargs=options)
    module = importlib.import_module({"sb3": "stable_baselines3"}.get(library, library))
    return getattr(module, agent["algorithm"].upper().replace("A3C", "A2C"))(
        policy,
        envs,
        learning_rate=agent.get("lr") or agent["critic_lr"],
        gamma=agent["gamma"],
        policy_kwargs=shape,
        device=spec["train"]["device"],
        seed=spec["seed"],
        **(_on_policy(agent) if "rollout_steps" in agent else _off_policy(spec)),
    )


def measure(spec: Json, library: str, threads: int, vector: str, share: float = 1) -> Json:
    """`share` is the part of the steps to take."""
    torch.set_num_threads(threads)
    model, agent, count = _model(spec, library, vector), spec["agent"], spec["env"]["count"]
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
    with closing(model.env):
        on_policy = "rollout_steps" in agent
        model.learn(1 if on_policy else spec["warmup_steps"] + _UNTIMED_TICKS * count)
        first, updated, started = model.num_timesteps, model._n_updates, time.perf_counter()
        steps = int(share * (spec["train"]["steps"] - spec["warmup_steps"]))
        model.learn(steps, reset_num_timesteps=False)
        seconds, steps = time.perf_counter() - started, model.num_timesteps - first
    updates = model._n_updates - updated
    if agent["algorithm"] == "ppo":  # It counts epochs.
        updates *= agent["rollout_steps"] * count // agent["batch_size"]
    return {"steps_per_second": steps / seconds, "updates_per_step": updates / steps}


def fastest(spec: Json, library: str) -> tuple[int, str]:
    """Its best thread count and vector environment. JAX takes every core by itself."""
    cores, env = usable_cores(), spec["env"]
    threads = [1] if library == "sbx" else sorted({1, min(4, cores), cores})
    apart = env["count"] > 1 and not env["atari"]
    choices = list(product(threads, ["DummyVecEnv", *["SubprocVecEnv"] * apart]))
    if len(choices) == 1:
        return choices[0]
    return max(choices, key=lambda x: measure(spec, library, *x, 0.15)["steps_per_second"])


if __name__ == "__main__":
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    if len(sys.argv) == 3:
        print(json.dumps(fastest(settings, sys.argv[2])))
    else:
        print(json.dumps(measure(settings, sys.argv[2], int(sys.argv[3]), sys.argv[4])))
