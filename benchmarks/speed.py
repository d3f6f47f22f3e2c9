"""The train stage, with tracking on, against Stable-Baselines3: in turn, on the same cores."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from rlpipe.machine import usable_cores
from rlpipe_flows.console import table_text
from rlpipe_flows.params_file import read_params
from scratch import CHECKOUT, Scratch, only


def compare(project: Scratch, name: str, rounds: int, thread_counts: list[int]) -> None:
    project.call("dvc", "repro", f"warmup@{name}-0")
    peer = (str(CHECKOUT / "benchmarks" / "sb3_dqn.py"), f"models/resolve/train/{name}/0.json")
    rates: dict[str, list[float]] = defaultdict(list)
    walls: dict[str, list[float]] = defaultdict(list)

    def timed(side: str, *command: str) -> str:
        started = time.perf_counter()
        output = project.call(*command)
        walls[side].append(time.perf_counter() - started)
        return output

    for _ in range(rounds):
        for folder in (project.root / ".rlpipe" / "runs", project.path("train", name)):
            shutil.rmtree(folder, ignore_errors=True)
        timed("rlpipe", "rlpipe", "stage", "train", name, "0")
        ours = project.metrics("train", name)
        rates["rlpipe"].append(ours["steps_per_second"])
        for threads in thread_counts:
            side = f"SB3, threads={threads}"
            theirs = json.loads(timed(side, sys.executable, *peer, str(threads)).splitlines()[-1])
            if theirs["updates"] != ours["updates"]:
                sys.exit(f"unequal work: {theirs['updates']} updates against {ours['updates']}")
            rates[side].append(theirs["steps_per_second"])

    medians = {side: statistics.median(values) for side, values in rates.items()}
    rows = [[name, "steps/s", "each round", "process seconds"]]
    for side, values in rates.items():
        each = " ".join(f"{value:.0f}" for value in values)
        rows.append([side, f"{medians[side]:.0f}", each, f"{statistics.median(walls[side]):.0f}"])
    ratio = medians.pop("rlpipe") / max(medians.values())
    print(table_text(rows), f"rlpipe makes {ratio:.2f}x the steps/s\n", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=["bench_compact", "bench_nature"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", help="SB3's; default: powers of two")
    arguments = parser.parse_args()
    threads = arguments.threads or [2**x for x in range(usable_cores().bit_length())]
    catalogue = read_params(CHECKOUT / "params.yaml")[0]["experiments"]
    with tempfile.TemporaryDirectory() as folder:
        project = Scratch(Path(folder)).init(only(catalogue, *arguments.experiments))
        for name in arguments.experiments:
            compare(project, name, arguments.rounds, threads)


if __name__ == "__main__":
    main()
