"""Progress for people: bars on a terminal, plain lines anywhere else."""

import json
import os
import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from rlpipe.monitor import Monitor
from rlpipe_flows.orders import Orders

# A flow reads these lines, and shows the progress of all its stages.
RELAY_PREFIX = "rlpipe-progress "
VALIDATION_PREFIX = "rlpipe-validation "
NODE_PREFIX = "On node "
SPENT_PREFIX = "Seconds: "
_LINE_SECONDS = 15
_REFRESH_SECONDS = 0.5


def size_text(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:,.1f} MB"


def table_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class Position(NamedTuple):
    done: int
    total: int
    unit: str
    score: float | None
    rate: float

    def text(self) -> str:
        parts = [f"{self.done:,}/{self.total:,} {self.unit}"]
        if self.score is not None:
            parts.append(f"return {self.score:.4g}")
        if self.rate:
            left = timedelta(seconds=round(max(0, self.total - self.done) / self.rate))
            digits = 0 if self.rate >= 10 else 1
            parts += [f"{self.rate:,.{digits}f} {self.unit}/s", f"{left} left"]
        return "  ".join(parts)


class Display:
    """The progress of any number of stages."""

    def __init__(self) -> None:
        self._printed: dict[str, float] = {}
        self._tasks: dict[str, Any] = {}
        self._bars = None
        if sys.stdout.isatty():
            from rich.progress import BarColumn, Progress, TextColumn

            self._bars = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=None),
                TextColumn("{task.fields[text]}", markup=False),
                refresh_per_second=1 / _REFRESH_SECONDS,
                transient=True,
            )

    def update(self, stage: str, position: Position) -> None:
        if self._bars:
            if stage not in self._tasks:
                self._bars.start()
                self._tasks[stage] = self._bars.add_task(stage, total=position.total, text="")
            self._bars.update(self._tasks[stage], completed=position.done, text=position.text())
        elif time.monotonic() - self._printed.setdefault(stage, time.monotonic()) >= _LINE_SECONDS:
            self._printed[stage] = time.monotonic()
            self.say(f"{stage}: {position.text()}")

    def finish(self, stage: str) -> None:
        if self._bars and stage in self._tasks:
            self._bars.remove_task(self._tasks.pop(stage))

    def say(self, text: str) -> None:
        try:
            sys.stdout.write(f"{text}\n")
            sys.stdout.flush()
        except OSError:  # Whoever was reading has gone; the checkpoint still has to be saved.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def close(self) -> None:
        if self._bars and self._bars.live.is_started:
            self._bars.stop()


class ConsoleMonitor(Monitor):
    def __init__(self, label: str = "") -> None:
        self.label, self.display = label, Display()
        self._relayed = bool(Orders.received().launcher)
        self._first: tuple[float, int] | None = None
        self._shown, self._started = 0.0, time.monotonic()

    def progress(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        now = time.monotonic()
        self._first = self._first or (now, done)
        if now - self._shown < _REFRESH_SECONDS:
            return
        self._shown = now
        rate = (done - self._first[1]) / max(now - self._first[0], 1e-9)
        position = Position(done, total, unit, score, rate)
        if self._relayed:
            self.display.say(RELAY_PREFIX + json.dumps(position))
        else:
            self.display.update(self.label, position)

    def validated(self, env_steps: int, score: float) -> None:
        if self._relayed:
            self.display.say(VALIDATION_PREFIX + json.dumps([env_steps, score]))

    def note(self, text: str) -> None:
        self.display.say(text)

    def spent(self, seconds: Mapping[str, float]) -> None:
        """The rest of this stage's time is mostly that of loading libraries."""
        parts = sorted(seconds.items(), key=lambda part: -part[1])
        if (rest := time.monotonic() - self._started - sum(seconds.values())) > 0:
            parts.append(("start-up", rest))  # A resumed run's parts include its earlier ones.
        shown = (f"{activity} {x:,.1f}" for activity, x in parts if x >= 0.05)
        self.note(f"{SPENT_PREFIX}{', '.join(shown)}")
