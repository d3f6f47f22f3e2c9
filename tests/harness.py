"""Small studies, and ways to compare them."""

import itertools
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from rlpipe.demonstrations.recording import record
from rlpipe.envs.params import EnvParams
from rlpipe.files import value_digest
from rlpipe.monitor import Monitor
from rlpipe.params import deep_merge
from rlpipe.training.helper import Helper
from study import Study

TESTS = Path(__file__).parent


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def experiment(env_id, steps=800, **sections):
    small = {
        "env": {"id": env_id, "count": 4},
        "agent": {"algorithm": "dqn", "batch_size": 32, "network": {"hidden": [32]}},
        "train": {"steps": steps, "device": "cpu", "validation": {"episodes": 2}},
        "evaluate": {"film_steps": 0},
    }
    merged = deep_merge(small, sections)
    if merged["agent"]["algorithm"] == "a3c":  # Its batch is its rollout.
        del merged["agent"]["batch_size"]
    return merged


def params(experiments, arms=None, seeds=(0,), transfer=()):
    """All of `experiments` run. `transfer` is a source and a target, for every arm."""
    lists = {"sources": list(transfer[:1]), "targets": list(transfer[1:]), "arms": list(arms or [])}
    run = {"experiments": list(experiments), "seeds": list(seeds), "transfer": lists}
    return {"run": run, "experiments": experiments, "arms": arms or {}}


def same_tensors(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def same_course(first, second):
    """Equal up to rounding. Weights need not be: Adam blows up a gradient that is only noise."""
    losses = ([x["loss"] for x in y.table("progress") if "loss" in x] for y in (first, second))
    torch.testing.assert_close(*losses, rtol=2e-3, atol=1e-4)


def update(module, batch, step):
    if getattr(module, "prepare", None):
        module.prepared = Helper(False).start(module.prepare, batch, step)
    return module.update(batch, step)


class Lab:
    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def study(self, raw):
        return Study(self.folder / str(next(self.numbers)), raw, TESTS)

    def single(self, env_id, steps=800, seed=0, **sections):
        """A study of one experiment, named x."""
        return self.study(params({"x": experiment(env_id, steps, **sections)}, seeds=[seed]))

    def demonstrations(self, env):
        """A dataset of perfect play for a one-step toy, else of random play."""
        folder, env = self.folder / value_digest(env)[:8], EnvParams(**env)
        if not folder.exists():
            known = "Choice" in env.id or "Side" in env.id
            player, episodes = Oracle(env.id) if known else None, 40 if "toys:" in env.id else 4
            record(player, env, folder, episodes, Monitor())
        return str(folder)


class Oracle:
    memory_size = 0

    def __init__(self, env_id):
        self.env_id = env_id

    def step(self, observations, memory):
        answers = (
            observations[:, -1, 0, -1] > 100 if "Side" in self.env_id else observations[:, -1] > 0
        )
        if "Aiming" in self.env_id:
            return np.float32([[3, -15], [5, -25]])[answers.astype(int)], memory
        return answers + 5 * ("Choice" in self.env_id), memory
