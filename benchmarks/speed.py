"""The train stage on the CPU, with tracking on, against its peers: in turn, on the same cores."""

import argparse
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import torch

from catalogue import BENCHES, CHECKOUT, bench
from race import our_rate, race
from rlpipe.config.params import only
from rlpipe.files import read_json
from rlpipe.params import Json
from scratch import Scratch

# SBX lacks the first two, and its conv layers would take minutes a round on a CPU.
_NOT_IN_SBX = ("dqn_compact", "a2c", "dqn_nature")


def _watched(work: Callable[[], Json]) -> Json:
    """Adds the wall time, and the peak of the resident memory summed over all child processes."""
    peak, done, started = 0, threading.Event(), time.perf_counter()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process().children(recursive=True)
                peak = max(peak, sum(x.memory_info().rss for x in children))

    threading.Thread(target=watch, daemon=True).start()
    result = work()
    done.set()
    return result | {"whole process, s": time.perf_counter() - started, "peak, GB": peak / 1e9}


def compare(project: Scratch, name: str, rounds: int) -> None:
    project.call("dvc", "repro", *(f"warmup@{x}-0" for x in _variants(name)))
    spec = project.root / "models" / "resolve" / "train" / name / "0.json"

    def ours(run: str) -> Json:
        return our_rate(project.train_afresh(run), read_json(spec)["warmup_steps"])

    def theirs(*arguments: object) -> Json:
        command = sys.executable, CHECKOUT / "benchmarks" / "peer.py", spec, *arguments
        return json.loads(project.call(*map(str, command)).splitlines()[-1])

    sides = {f"rlpipe{run.removeprefix(name)}": partial(ours, run) for run in _variants(name)}
    for library in ("sb3", *["sbx"] * (name not in _NOT_IN_SBX)):
        threads, vector = theirs(library)
        label = f"{library}, {vector}" + f", threads={threads}" * (library == "sb3")
        sides[label] = partial(theirs, library, threads, vector)
    race(name, {side: partial(_watched, work) for side, work in sides.items()}, rounds)


def _variants(name: str) -> Json:
    """As by default, and without bf16 if this processor has it."""
    found = {name: bench(name, device="cpu")}
    if torch.cpu._is_avx512_bf16_supported():
        found[f"{name}_fp32"] = bench(name, device="cpu", precision="fp32")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benches", nargs="*", default=list(BENCHES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    experiments = {run: x for name in arguments.benches for run, x in _variants(name).items()}
    with tempfile.TemporaryDirectory() as folder:
        project = Scratch(Path(folder)).init(only(experiments))
        for name in arguments.benches:
            compare(project, name, arguments.rounds)


if __name__ == "__main__":
    main()
