"""Seconds from the command to a greedy validation that reaches a score, for us and for the Zoo."""

import argparse
import json
import math
import sys
import tempfile
import time
from pathlib import Path

from catalogue import CHECKOUT, shipped
from rlpipe.config.params import only
from rlpipe.files import read_csv
from scratch import Scratch

# Each experiment's goal, and the Zoo's recipe for it.
TASKS = {
    "cartpole": (475, "cartpole_dqn"),
    "pendulum": (-170, "pendulum_ddpg"),
    "pendulum_sac": (-170, "pendulum_sac"),
    "pong": (18, "pong_dqn"),
    "pong_quick": (18, "pong_dqn"),
    "pong_sticky": (15, None),
}
_PATIENCE = 10  # The peer is cut off at this many times our seconds.


def ours(project: Scratch, name: str, seed: int) -> float:
    """In a new project. All that DVC spends outside the training loop counts as start-up."""
    project.init(only({name: shipped(name)}, seeds=(seed,)))
    started = time.perf_counter()
    project.call("dvc", "repro", "train")
    start_up = time.perf_counter() - started - project.metrics("train", name, seed)["seconds"]
    rounds = read_csv(project.path("train", name, "validation.csv", seed))
    first = next((x for x in rounds if x["return"] >= TASKS[name][0]), None)
    seconds = start_up + first["seconds"] if first else math.inf
    curve = " ".join(f"{x['return']:.1f}" for x in rounds)
    print(f"{name}, seed {seed}: {seconds:.0f} s, with {start_up:.0f} of start-up. {curve}")
    project.call("dvc", "repro", "evaluate")
    whole, score = project.metrics("train", name, seed), project.metrics("evaluate", name, seed)
    print(f"  after all {whole['seconds']:.0f} s of training it scores {score['return_mean']:.1f}")
    return seconds


def theirs(project: Scratch, name: str, seed: int, patience: float) -> None:
    (goal, recipe), started = TASKS[name], time.perf_counter()
    spec = project.root / "models" / "resolve" / "train" / name / f"{seed}.json"
    command = sys.executable, CHECKOUT / "benchmarks" / "peer_zoo.py", spec, recipe, goal, patience
    found = json.loads(project.call(*map(str, command)).splitlines()[-1])
    seconds, verdict = time.perf_counter() - started, "not " * (found["best"] < goal)
    print(f"  the Zoo: {verdict}reached in {seconds:.0f} s. {found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(TASKS), help="%(default)s")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--alone", action="store_true", help="leave the Zoo out")
    arguments = parser.parse_args()
    for name in arguments.experiments:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                seconds = ours(project := Scratch(Path(folder)), name, seed)
                if TASKS[name][1] and not arguments.alone:
                    theirs(project, name, seed, _PATIENCE * seconds)


if __name__ == "__main__":
    main()
