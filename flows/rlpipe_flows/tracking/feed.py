"""Sending a run's metrics to a process of their own, where MLflow can neither slow nor stop it."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any, Self

from rlpipe.errors import Interrupted
from rlpipe.monitor import Monitor
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import team_server


class Feed:
    """`rlpipe_flows.tracking.live` reads the other end."""

    def __init__(self, project: Project, record: dict[str, Any], monitor: Monitor) -> None:
        self._monitor = monitor
        self._log = project.state / "tracking.log"
        self._project, self._lost = project, False
        self._process = None
        if Orders.received().role == "node" and not team_server():
            return  # The database is the driver's, and `register` fills it.
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlpipe_flows.tracking.live"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=project.workspace,
                env=os.environ | project.environment(),
                start_new_session=True,  # Ctrl-C is for the training, which then ends the feed.
            )
        self.send(record)

    def send(self, message: dict[str, Any]) -> None:
        try:
            if self._process and self._process.stdin:
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
        except OSError:
            self._report_loss()

    def _report_loss(self) -> None:
        if not self._lost:
            self._lost = True
            self._monitor.note(
                f"MLflow is not getting this run live (see {self._project.shown(self._log)}). "
                "Training is unaffected, and `register` fills the gap."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._process:
            return
        stopped = kind is not None and issubclass(kind, Interrupted | KeyboardInterrupt)
        self.send({"status": "KILLED" if stopped else "FAILED" if kind else "FINISHED"})
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=3 if kind else 15)
        if self._process.poll() != 0:
            self._process.kill()
            self._process.wait()
            if not kind:
                self._report_loss()
