"""The train stage, with tracking on, against its peers: in turn, on the same cores."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlpipe.files import read_json
from rlpipe.machine import usable_cores
from rlpipe_flows.console import table_text
from rlpipe_flows.params_file import read_params
from scratch import CHECKOUT, Scratch, only


def compare(project: Scratch, name: str, rounds: int, thread_counts: list[int]) -> None:
    project.call("dvc", "repro", f"warmup@{name}-0")
    spec = project.root / "models" / "resolve" / "train" / name / "0.json"
    settings = read_json(spec)
    algorithm = settings["agent"]["algorithm"]
    script = CHECKOUT / "benchmarks" / f"peer_{'dqn' if algorithm == 'dqn' else 'mlp'}.py"
    sides = {f"SB3, threads={threads}": str(threads) for threads in thread_counts}
    if algorithm in ("ddpg", "sac"):
        sides["SBX"] = "sbx"
    peer = str(script), str(spec)
    rates: dict[str, list[float]] = defaultdict(list)
    walls: dict[str, list[float]] = defaultdict(list)

    compiling = []

    def timed(side: str, work: Callable[..., Any], *arguments: str) -> Any:
        started = time.perf_counter()
        result = work(*arguments)
        walls[side].append(time.perf_counter() - started)
        return result

    for _ in range(rounds):
        ours = timed("rlpipe", project.train_afresh, name)
        steps = ours["env_steps"] - settings["warmup_steps"]
        rates["rlpipe"].append(steps / (ours["seconds"] - ours["compile_seconds"]))
        compiling.append(ours["compile_seconds"])
        for side, option in sides.items():
            theirs = json.loads(
                timed(side, project.call, sys.executable, *peer, option).splitlines()[-1]
            )
            if theirs["updates"] != ours["updates"]:
                sys.exit(f"unequal work: {theirs['updates']} updates against {ours['updates']}")
            rates[side].append(theirs["steps_per_second"])

    medians = {side: statistics.median(values) for side, values in rates.items()}
    rows = [[name, "steps/s", "each round", "process seconds", "rlpipe makes"]]
    for side, values in rates.items():
        each = " ".join(f"{value:.0f}" for value in values)
        wall, ratio = statistics.median(walls[side]), medians["rlpipe"] / medians[side]
        rows.append([side, f"{medians[side]:.0f}", each, f"{wall:.0f}", f"{ratio:.2f}x"])
    print(table_text(rows))
    print(f"rlpipe's seconds of compiling, not in its steps/s: {compiling}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalogue = read_params(CHECKOUT / "params.yaml")[0]["experiments"]
    benches = [name for name in catalogue if name.startswith("bench_")]
    parser.add_argument("experiments", nargs="*", default=benches)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", help="SB3's; default: powers of two")
    arguments = parser.parse_args()
    threads = arguments.threads or [2**x for x in range(usable_cores().bit_length())]
    with tempfile.TemporaryDirectory() as folder:
        project = Scratch(Path(folder)).init(only(catalogue, *arguments.experiments))
        for name in arguments.experiments:
            compare(project, name, arguments.rounds, threads)


if __name__ == "__main__":
    main()
