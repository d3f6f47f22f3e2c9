"""The real stages, called in this process."""

import itertools
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from rlpipe.config.checks import check_params
from rlpipe.demonstrations.recording import record
from rlpipe.envs.params import EnvParams
from rlpipe.files import read_csv, read_json, to_json, value_digest, write_json
from rlpipe.layout import Models
from rlpipe.monitor import Monitor
from rlpipe.params import deep_merge
from rlpipe.policy import load_policy
from rlpipe.stages.evaluate import evaluate
from rlpipe.stages.params import SPECS, Probe, Spec
from rlpipe.stages.plan import make_plan, plan_files
from rlpipe.stages.probe import probe
from rlpipe.stages.resolve import resolve_files
from rlpipe.stages.train import train
from rlpipe.stages.warmup import warmup
from rlpipe.training.checkpoints import Checkpoints
from rlpipe.training.helper import Helper

TESTS = Path(__file__).parent
ATARI_PROBES = {}  # They take seconds, and find the same each time.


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


class Listener(Monitor):
    """Asks for a stop once `stop_at` steps are done."""

    def __init__(self, stop_at=None):
        self.stop_at, self.notes = stop_at, []

    def progress(self, done, total, unit, score=None):
        self.stop_requested = self.stop_at is not None and done >= self.stop_at

    def note(self, text):
        self.notes.append(text)


class Study:
    """Planned, probed and resolved, with seed 0 unless another is given."""

    def __init__(self, folder, raw):
        self.folder, self.models, self.seed = folder, Models(folder), raw["run"]["seeds"][0]
        self.plan = make_plan(check_params(raw, TESTS), TESTS, {})
        files, self.probes = plan_files(self.plan, self.models), {}
        for name in self.plan.experiments:
            path = self.models.probe(name)
            if (spec := to_json(files[self.models.probe_spec(name)])) in ATARI_PROBES:
                write_json(path, ATARI_PROBES[spec])
            else:
                probe(Spec.parse(spec), path, Monitor())
            if read_json(path)["env"]["atari"]:
                ATARI_PROBES[spec] = read_json(path)
            self.probes[name] = Probe(**read_json(path))
        self.files = resolve_files(self.plan, self.probes, self.models)

    def spec(self, stage, run="x"):
        return SPECS[stage].parse(to_json(self.files[self.models.spec(stage, run, self.seed)]))

    def outputs(self, stage, run="x"):
        return self.models.outputs(stage, run, self.seed)

    def checkpoints(self, run="x"):
        return self.folder / "checkpoints" / run

    def warm_up(self, name="x"):
        if not self.outputs("warmup", name).exists():
            warmup(self.spec("warmup", name), self.outputs("warmup", name), Monitor())
        return self.outputs("warmup", name)

    def train(self, run="x", monitor=None):
        planned = self.plan.run(run)
        train(
            self.spec("train", run),
            self.warm_up(planned.experiment),
            self.outputs("train", planned.source) if planned.source else None,
            self.outputs("train", run),
            Checkpoints(self.checkpoints(run)),
            monitor or Monitor(),
        )
        return self

    def evaluate(self, run="x"):
        folder = self.outputs("evaluate", run)
        evaluate(self.spec("evaluate", run), self.outputs("train", run), folder, Monitor())
        return read_json(folder / "metrics.json")

    def weights(self, run="x"):
        return self.outputs("train", run) / "policy.safetensors"

    def policy(self, run="x"):
        return load_policy(self.weights(run))

    def table(self, name, run="x"):
        """A table of the train stage, without its timings."""
        rows = read_csv(self.outputs("train", run) / f"{name}.csv")
        return [{k: x for k, x in row.items() if "second" not in k} for row in rows]


class Lab:
    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def study(self, raw):
        return Study(self.folder / str(next(self.numbers)), raw)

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
