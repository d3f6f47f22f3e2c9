"""Asynchronous A3C's steps/s with one worker and with two, each with eight environments."""

import statistics
import tempfile
from pathlib import Path

from rlpipe.config.params import only
from rlpipe.params import deep_merge
from scratch import Scratch

_ROUNDS = 3
_BASE = {
    "env": {"id": "CartPole-v1"},
    "agent": {"algorithm": "a3c"},
    "train": {"steps": 100_000, "log_every": 10_000, "validation": {"episodes": 0}},
}


def main(root: Path) -> None:
    experiments = {
        f"workers{n}": deep_merge(_BASE, {"env": {"count": 8 * n}, "agent": {"workers": n}})
        for n in (1, 2)
    }
    project = Scratch(root).init(only(experiments))
    project.call("dvc", "repro", "warmup")
    rates: dict[str, list[float]] = {name: [] for name in experiments}
    for _ in range(_ROUNDS):
        for name, values in rates.items():
            values.append(project.train_afresh(name)["steps_per_second"])
    one, two = map(statistics.median, rates.values())
    print(rates, f"two workers make {two / one:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
