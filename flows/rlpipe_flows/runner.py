"""Running DVC stages side by side, as many as the cores and the memory allow."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.machine import usable_cores
from rlpipe_flows.capacity import total_memory
from rlpipe_flows.console import RELAY_PREFIX, RELAY_VARIABLE, SPENT_PREFIX, Display, Position
from rlpipe_flows.graph import start_dvc
from rlpipe_flows.lifetime import LAUNCHER_VARIABLE
from rlpipe_flows.project import Project

# What DVC says of every stage, and what the runner says better.
_DVC_CHATTER = (
    "Running stage",
    "> rlpipe stage",
    "Updating lock file",
    "Generating lock file",
    "To track the changes",
    "git add",
    "To enable auto staging",
    "dvc config core.autostage",
    "Use `dvc push`",
    "Stage '",
    "Data and pipelines are up to date",
    "ERROR: failed to reproduce",
)


class Runner:
    def __init__(self, project: Project, display: Display) -> None:
        self.project, self.display = project, display
        self._total = self._free = (usable_cores(), int(0.9 * total_memory()))
        self._changed = threading.Condition()
        self._waiting: list[tuple[int, str]] = []
        self._processes: set[subprocess.Popen[str]] = set()
        self._stopped = False

    @contextmanager
    def _reserved(self, stage: str, rank: int, cores: int, memory: int) -> Iterator[None]:
        """The lowest rank goes first. A stage larger than the machine runs alone."""
        cores, memory = min(cores, self._total[0]), min(memory, self._total[1])

        def is_next() -> bool:
            fits = cores <= self._free[0] and memory <= self._free[1]
            return self._stopped or (fits and min(self._waiting) == (rank, stage))

        with self._changed:
            self._waiting.append((rank, stage))
            self._changed.wait_for(is_next)
            self._waiting.remove((rank, stage))
            self._free = (self._free[0] - cores, self._free[1] - memory)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free = (self._free[0] + cores, self._free[1] + memory)
                self._changed.notify_all()

    def run(
        self,
        stage: str,
        rank: int,
        cores: int,
        memory: int,
        log: Callable[[str], None],
        advance: Callable[[Position], None],
    ) -> bool:
        """Reproduce one stage. False if DVC had its result already."""
        variables = {RELAY_VARIABLE: "1", LAUNCHER_VARIABLE: str(os.getpid())}
        with self._reserved(stage, rank, cores, memory):
            with self._changed:
                if self._stopped:
                    raise Interrupted(f"{stage} did not start")
                process = start_dvc(self.project, "repro", "--single-item", stage, **variables)
                self._processes.add(process)
            started, ran, said, spent = time.monotonic(), False, [], ""
            with process:
                for line in map(str.rstrip, process.stdout or ()):
                    ran |= line.startswith("> ")
                    if line.startswith(RELAY_PREFIX):
                        position = Position(*json.loads(line.removeprefix(RELAY_PREFIX)))
                        self.display.update(stage, position)
                        advance(position)
                    elif line.startswith(SPENT_PREFIX):
                        log(line)
                        spent = f" ({line.removeprefix(SPENT_PREFIX)})"
                    elif line and not line.lstrip().startswith(_DVC_CHATTER):
                        log(line)
                        said.append(line)
                        if stage != "register":
                            self.display.say(f"{stage}: {line}")
                    elif line.startswith("ERROR") and not said:
                        self.display.say(line)
            with self._changed:
                self._processes.remove(process)
        self.display.finish(stage)
        if stage == "register":
            self.display.say("\n".join(["", *said]))
        if process.returncode:
            raise RlpipeError(f"{stage} failed")
        if "@" in stage:
            took = f"done in {time.monotonic() - started:.0f} s{spent}" if ran else "cached"
            self.display.say(f"{stage}: {took}")
        return ran

    def stop(self) -> None:
        """End DVC; each stage notices, saves a checkpoint and follows."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
            for process in self._processes:
                process.terminate()
