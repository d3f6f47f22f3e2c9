"""What the pipeline costs around the training, through each interface."""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from catalogue import shipped
from rlpipe.config.params import only
from rlpipe.params import Json, deep_merge
from rlpipe.training.supervisor import Supervisor
from rlpipe_flows import cli
from scratch import Scratch
from study import Study

_ROUNDS = 3
_BRIEF = deep_merge(shipped("cartpole"), {"train": {"steps": 4000}, "evaluate": {"episodes": 10}})


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _show(what: str, values: list[float]) -> None:
    each = " ".join(f"{x:.2f}" for x in values)
    print(f"{what}: {statistics.median(values):.2f} s ({each})", flush=True)


def short(root: Path) -> None:
    """A new project whose training takes about a second."""
    for command in ("dvc repro", "rlpipe run"):
        projects = [Scratch(root / f"{command[0]}{x}") for x in range(_ROUNDS)]
        times = [_seconds(x.init(only({"x": _BRIEF})).call, *command.split()) for x in projects]
        _show(command, times)
    _show("of which training", [x.metrics("train", "x")["seconds"] for x in projects])
    for command in ("dvc repro", "rlpipe --help"):
        _show(f"then {command}", [_seconds(x.call, *command.split()) for x in projects])


def _bare_loop(supervisor: Supervisor) -> None:
    loop, steps = supervisor.loop, supervisor.settings.steps
    loop.history.start_clock()
    while loop.history.env_steps < steps:
        loop.module.training_step(loop.advance(steps))
        loop.module.unread_metrics.clear()


def bare(root: Path) -> None:
    """The train stage against its loop alone, without Lightning, MLflow and checkpoints."""
    for name, steps in (("cartpole", 60_000), ("pong_quick", 26_000)):
        train = {"steps": steps, "device": "cpu", "validation": {"episodes": 0}}
        raw = only({"x": deep_merge(shipped(name), {"train": train})})
        project, whole, alone = Scratch(root / name).init(raw), [], []
        project.call("dvc", "repro", "warmup")
        for number in range(_ROUNDS):
            whole.append(project.train_afresh("x"))
            with mock.patch.object(Supervisor, "run", _bare_loop):
                alone.append(Study(root / f"{name}{number}", raw).train().metrics()["seconds"])
        _show(f"{name}, the stage", [x["seconds"] for x in whole])
        _show("  in logging and checkpoints", [_supervision(x) for x in whole])
        _show(f"{name}, the bare loop", alone)


def _supervision(metrics: Json) -> float:
    return metrics["logging_seconds"] + metrics["checkpoint_seconds"]


def seeds(root: Path) -> None:
    """Two seeds, one stage at a time and then side by side."""
    for command in ("dvc repro", "rlpipe run"):
        project = Scratch(root / command[0]).init(only({"x": shipped("reacher")}, seeds=(0, 1)))
        _show(f"two seeds, {command}", [_seconds(project.call, *command.split())])


def cached(root: Path) -> None:
    """Ten experiments by ten seeds, with nothing left to do."""
    tiny = {"train": {"steps": 400}, "evaluate": {"episodes": 2, "film_steps": 0}}
    experiments = {
        f"x{x}": deep_merge(_BRIEF, tiny | {"agent": {"lr": (x + 1) / 1e4}}) for x in range(10)
    }
    project = Scratch(root).init(only(experiments, seeds=tuple(range(10))))
    project.call("dvc", "repro", "resolve")
    # In this process and without live tracking, which spares three hundred start-ups.
    with (
        contextlib.chdir(root),
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch("rlpipe_flows.training.Feed"),
    ):
        for spec in sorted(root.glob("models/resolve/train/*/*.json")):
            for kind in ("warmup", "train", "evaluate"):
                assert not cli.main(["stage", kind, spec.parent.name, spec.stem])
    project.call("dvc", "commit", "--force", "warmup", "train", "evaluate")
    _show("100 runs, report and register", [_seconds(project.call, "dvc", "repro")])
    for command in ("dvc repro", "rlpipe run", "rlpipe status"):
        times = [_seconds(project.call, *command.split()) for _ in range(_ROUNDS)]
        _show(f"100 cached runs, {command}", times)


def main() -> None:
    parts = {x.__name__: x for x in (short, bare, seeds, cached)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="%(default)s")
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
