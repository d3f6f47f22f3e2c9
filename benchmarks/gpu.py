"""Checks and times the CUDA path. It needs only the core's dependencies and Stable-Baselines3.

PYTHONPATH=components:flows python benchmarks/gpu.py
"""

import argparse
import logging
import multiprocessing
import shutil
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

import peer
from catalogue import bench, shipped
from race import our_rate, race
from rlpipe.config.params import only
from rlpipe.errors import Interrupted
from rlpipe.machine import usable_cores
from rlpipe.params import Json, deep_merge
from rlpipe_flows.console import table_text
from study import Listener, Study

# The least median that counts as learnt.
GOALS = {"pong": 18, "cartpole": 475, "cartpole_ppo": 475}
GOALS |= dict.fromkeys(["pendulum", "pendulum_naf", "pendulum_d4pg", "pendulum_sac"], -170)
# How many times longer each bench is than on a CPU.
LENGTHS = {"dqn_compact": 3, "dqn_nature": 4, "ddpg_large": 2, "sac_large": 1, "ppo_small": 1}
_SEEDS = (0, 1, 2)

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")


def _study(root: Path, experiment: Json, seed: int = 0) -> Study:
    on_cuda = deep_merge(experiment, {"train": {"device": "cuda"}})
    return Study(Path(tempfile.mkdtemp(dir=root)), only({"x": on_cuda}, seeds=(seed,)))


def _learn(root: Path, name: str, seed: int) -> tuple[float, bool]:
    """The score, and for the first seed whether a run that is stopped halfway ends the same."""
    experiment = deep_merge(shipped(name), {"train": {"validation": {"episodes": 0}}})
    whole, same = _study(root, experiment, seed).train(), True
    if seed == _SEEDS[0]:
        broken = _study(root, experiment, seed)
        with suppress(Interrupted):
            broken.train(monitor=Listener(experiment["train"]["steps"] // 2))
        same = broken.train().weights().read_bytes() == whole.weights().read_bytes()
    return whole.evaluate()["return_mean"], same


def check(root: Path) -> bool:
    rows, passed = [["", *(f"seed {x}" for x in _SEEDS), "goal", "resumes exactly"]], True
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        jobs = {name: [pool.submit(_learn, root, name, x) for x in _SEEDS] for name in GOALS}
        for name, futures in jobs.items():
            scores, same = zip(*(x.result() for x in futures), strict=True)
            passed &= all(same) and sorted(scores)[len(scores) // 2] >= GOALS[name]
            rows.append([name, *(f"{x:.1f}" for x in scores), str(GOALS[name]), str(all(same))])
    print(table_text(rows), end="\n\n", flush=True)
    return passed


def _ours(study: Study) -> Json:
    for folder in (study.checkpoints(), study.outputs("train")):
        shutil.rmtree(folder, ignore_errors=True)
    return our_rate(study.train().metrics(), study.spec("train").warmup_steps)


def time_against_peer(root: Path, name: str, rounds: int) -> None:
    graphs, eager = (_study(root, bench(name, LENGTHS[name], cuda_graphs=x)) for x in (True, False))
    spec = graphs.spec("train").model_dump(mode="json")
    threads, vector = peer.fastest(spec, "sb3")
    sides = {
        "rlpipe": partial(_ours, graphs),
        "rlpipe without graphs": partial(_ours, eager),
        f"sb3, {vector}, threads={threads}": partial(peer.measure, spec, "sb3", threads, vector),
    }
    race(name, sides, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["check", *LENGTHS], help="%(default)s")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, passed = parser.parse_args(), True
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    print(f"{torch.cuda.get_device_name()}, {usable_cores()} cores, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            if part == "check":
                passed = check(Path(folder))
            else:
                time_against_peer(Path(folder), part, arguments.rounds)
    sys.exit(0 if passed else "a check failed")


if __name__ == "__main__":
    main()
