"""Running one workspace's stages through DVC, here or on a cluster, and showing what they say."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from rlpipe.errors import RlpipeError
from rlpipe.stages.params import Needs
from rlpipe_flows.console import (
    NODE_PREFIX,
    RELAY_PREFIX,
    SPENT_PREFIX,
    VALIDATION_PREFIX,
    Position,
)
from rlpipe_flows.graph import Graph, Stage, reproduce
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project
from rlpipe_flows.site import Site

if TYPE_CHECKING:
    from rlpipe_flows.cluster.courier import Courier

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


@dataclass
class _Transcript:
    """Sorts the lines of one stage."""

    log: Callable[[str], None]
    say: Callable[[str], None]
    advance: Callable[[Position], None]
    validated: Callable[[int, float], None]
    said: list[str] = field(default_factory=list)
    started: float | None = None
    """When DVC ran the command, if it did."""
    spent: str = ""

    def hear(self, line: str) -> None:
        if line.startswith("> rlpipe stage"):
            self.started = self.started or time.monotonic()
        if line.startswith(RELAY_PREFIX):
            self.advance(Position(*json.loads(line.removeprefix(RELAY_PREFIX))))
        elif line.startswith(VALIDATION_PREFIX):
            self.validated(*json.loads(line.removeprefix(VALIDATION_PREFIX)))
        elif line.startswith(NODE_PREFIX):
            self.log(line)
        elif line.startswith(SPENT_PREFIX):
            self.log(line)
            self.spent = f" ({line.removeprefix(SPENT_PREFIX)})"
        elif line and not (
            line.lstrip().startswith(_DVC_CHATTER) and (self.said or not line.startswith("ERROR"))
        ):
            self.log(line)
            self.say(line)
            self.said.append(line)

    def outcome(self) -> str:
        if not self.started:
            return "cached"
        return f"done in {time.monotonic() - self.started:.0f} s{self.spent}"


class Runner:
    prefix = ""
    """Before the name of each stage."""

    def __init__(self, project: Project, site: Site, parent_run: str | None = None) -> None:
        self.project, self.site, self.graph = project, site, Graph(project)
        self.orders = Orders(role="driver" if site.cluster else "alone", parent_run=parent_run)
        self.failures: dict[str, str] = {}
        """What each failed stage said."""
        self._courier: Courier | None = None
        if site.cluster:
            self._courier = site.cluster.courier(self.graph, self.orders)

    def stopped(self) -> bool:
        return self.site.stopped()

    def say(self, text: str) -> None:
        self.site.monitor.note(text)

    def validated(self, stage: Stage, env_steps: int, score: float) -> None:
        """A stage has played a round of validation."""

    def run(
        self,
        stage: Stage,
        rank: int,
        needs: Needs | None,
        log: Callable[[str], None],
        advance: Callable[[Position], None],
    ) -> bool:
        """Reproduce one stage; False if DVC had its result already.

        One with `needs` may run elsewhere.
        """
        label, display = self.prefix + stage.name, self.site.monitor.display

        def show(position: Position) -> None:
            display.update(label, position)
            advance(position)

        def say(line: str) -> None:
            if stage.name != "register":
                self.say(f"{label}: {line}")

        transcript = _Transcript(log, say, show, partial(self.validated, stage))
        try:
            succeeded = self._reproduce(stage, rank, needs, transcript.hear)
        finally:
            display.finish(label)
        if stage.name == "register":
            self.say("\n".join(["", *transcript.said]))
        if not succeeded:
            self.failures[stage.name] = "\n".join(transcript.said)
            raise RlpipeError(f"{label} failed")
        if "@" in stage.name:
            say(transcript.outcome())
        return bool(transcript.started)

    def _reproduce(
        self, stage: Stage, rank: int, needs: Needs | None, hear: Callable[[str], None]
    ) -> bool:
        if self._courier and needs:
            if not self._courier.obtain(stage, needs, hear, self.stopped):
                return False
            needs = None  # DVC has only to restore the result, and record it.
        cores, memory = (needs.threads, needs.memory_bytes) if needs else (1, 0)
        label = self.prefix + stage.name
        with self.site.reservations.hold(label, rank, cores, memory, self.stopped):
            return reproduce(self.project, stage.name, self.orders.variables(), hear, self.stopped)
