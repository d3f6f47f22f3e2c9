"""The train stage's memory: with a million 84x84 frames, and over ten times the default run."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import Popen

import psutil

from catalogue import shipped
from rlpipe.config.params import only
from rlpipe.layout import checkpoint_step
from rlpipe.params import Json, deep_merge
from rlpipe_flows.orders import Orders
from scratch import Scratch

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _prepare(root: Path, experiment: Json) -> Scratch:
    project = Scratch(root).init(only({"x": experiment}))
    project.call("dvc", "repro", "warmup@x-0")
    return project


def _checkpoints(project: Scratch, stage: "Popen[str]") -> Iterator[tuple[int, float]]:
    """(step, resident GB) at each new checkpoint."""
    process, seen = psutil.Process(stage.pid), 0
    while process.status() != psutil.STATUS_ZOMBIE:
        step = max(map(checkpoint_step, project.checkpoints("x")), default=0)
        if step > seen:
            yield (seen := step), process.memory_info().rss / 1e9
        time.sleep(0.2)


def _peak(stage: "Popen[str]", expected_status: int) -> float:
    """Waits for the stage. Returns the most GB that it ever had resident."""
    _, status, usage = os.wait4(stage.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != expected_status:
        sys.exit(f"{stage.communicate()[0]}The stage ended with {code}.")
    return usage.ru_maxrss * _RSS_UNIT / 1e9


def million(root: Path) -> None:
    # Few updates, since they take time and no memory that lasts.
    agent = {"replay_capacity": 1_000_000, "updates_per_step": 1 / 512}
    changes = {"agent": agent, "train": {"steps": 1_060_000, "threads": 1}}
    project = _prepare(root, deep_merge(shipped("dqn_nature"), changes))
    stage = project.start("rlpipe", "stage", "train", "x", "0")
    for step, resident in _checkpoints(project, stage):
        print(f"step {step:>9,}: {resident:.3f} GB", flush=True)
        if step >= 1_000_000:
            stage.terminate()
            break
    print(f"peak while filling and saving: {_peak(stage, 130):.3f} GB")
    for path in (root / ".rlpipe").glob("runs/**/*.safetensors"):
        if hasattr(os, "posix_fadvise"):  # Resume from the disk, as after a reboot.
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    stage = project.start("rlpipe", "stage", "train", "x", "0", **Orders().variables())
    next(line for line in stage.stdout or () if line.startswith("rlpipe-progress"))
    print(f"from the command to the first resumed step: {time.perf_counter() - started:.1f} s")
    print(f"peak while resuming and finishing: {_peak(stage, 0):.3f} GB")
    print(project.metrics("train", "x"))


def flat(root: Path) -> None:
    # A small batch takes a third of the time, with as many steps, updates and checkpoints.
    agent = {"batch_size": 16, "replay_capacity": 80_000}
    project = _prepare(
        root, deep_merge(shipped("pong_quick"), {"agent": agent, "train": {"steps": 3_500_000}})
    )
    stage = project.start("rlpipe", "stage", "train", "x", "0")
    for step, resident in _checkpoints(project, stage):
        print(f"step {step:>9,}: {resident:.3f} GB", flush=True)
    print(f"peak: {_peak(stage, 0):.3f} GB")
    print(project.metrics("train", "x"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["million", "flat"])
    case = {"million": million, "flat": flat}[parser.parse_args().case]
    with tempfile.TemporaryDirectory() as folder:
        case(Path(folder))
