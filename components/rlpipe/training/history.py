"""A run's clocks and what it has measured so far."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from rlpipe.envs.stream import Episode
from rlpipe.files import write_csv
from rlpipe.stopwatch import Stopwatch

_CURVE = ("env_steps", "seconds", "return", "length", "env")
_RECENT_EPISODES = 20


class History:
    def __init__(self, env_steps: int) -> None:
        self.env_steps = env_steps
        self.updates = 0
        self.curve: list[tuple[float, ...]] = []
        self.validation: list[dict[str, float]] = []
        self.progress: list[dict[str, float]] = []
        self.resumes: list[dict[str, Any]] = []
        self.stopwatch = Stopwatch()
        self._earlier_seconds = 0.0
        self.start_clock()

    def start_clock(self) -> None:
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """Wall time in the loop, summed over resumes, with validation and checkpoints."""
        return round(self._earlier_seconds + time.perf_counter() - self._started, 3)

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.curve += [(self.env_steps, self.seconds, *episode) for episode in episodes]

    def recent_return(self) -> float | None:
        recent = [row[2] for row in self.curve[-_RECENT_EPISODES:]]
        return sum(recent) / len(recent) if recent else None

    def best_round(self) -> dict[str, float] | None:
        """Of equal validation returns, the latest."""
        return max(reversed(self.validation), key=lambda row: row["return"], default=None)

    def episodes(self) -> list[dict[str, float]]:
        return [dict(zip(_CURVE, row, strict=True)) for row in self.curve]

    def write(self, folder: Path) -> None:
        write_csv(folder / "curve.csv", _CURVE, self.episodes())
        for name, rows in (("validation", self.validation), ("progress", self.progress)):
            columns = dict.fromkeys([*_CURVE[:3], *(key for row in rows for key in row)])
            write_csv(folder / f"{name}.csv", list(columns), rows)

    def state_dict(self) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "updates": self.updates,
            "seconds": self.seconds,
            "seconds_in": self.stopwatch.seconds,
            "curve": np.array(self.curve).reshape(-1, len(_CURVE)),
            "validation": self.validation,
            "progress": self.progress,
            "resumes": self.resumes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env_steps, self.updates = state["env_steps"], state["updates"]
        self._earlier_seconds = state["seconds"]
        self.stopwatch.seconds.update(state["seconds_in"])
        self.curve = [
            (int(steps), seconds, total, int(length), int(env))
            for steps, seconds, total, length, env in state["curve"].tolist()
        ]
        self.validation, self.progress = state["validation"], state["progress"]
        self.resumes = state["resumes"]
