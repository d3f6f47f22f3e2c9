"""Processes that serve until they are stopped."""

import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress

import psutil

from rlpipe.errors import RlpipeError
from rlpipe_flows.project import Project

_START_SECONDS = 180
_STOP_SECONDS = 30


def answers(address: str) -> bool:
    with suppress(OSError):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            address, timeout=5
        ).close()
        return True
    return False


class Services:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *module_and_arguments: str, **variables: str) -> None:
        with (self.project.state / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", *module_and_arguments],
                cwd=self.project.root,
                env=os.environ | self.project.environment() | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C would stop the servers before the runs.
            )

    def wait_until(self, ready: Callable[[], bool], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            for name, process in self._running.items():
                if process.poll() is not None:
                    log = self.project.state / f"{name}.log"
                    last = "\n".join(log.read_text("utf-8", "replace").splitlines()[-5:])
                    raise RlpipeError(f"{name} stopped; see {self.project.shown(log)}:\n{last}")
            if time.monotonic() > deadline:
                place = self.project.shown(self.project.state)
                raise RlpipeError(
                    f"the servers did not start in {seconds} s; see the logs in {place}"
                )
            time.sleep(0.1)

    def close(self) -> None:
        """The last started stops first, with all that it has started."""
        for process in reversed(self._running.values()):
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
                process.terminate()
                for straggler in psutil.wait_procs(family, _STOP_SECONDS)[1]:
                    straggler.kill()
