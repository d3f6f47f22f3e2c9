"""A stage stops when asked to, and never outlives whoever started it."""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from rlpipe.monitor import Monitor
from rlpipe_flows.orders import Orders

_GRACE_SECONDS = 8


def stop_on_signals(monitor: Monitor) -> None:
    """SIGTERM and Ctrl-C ask for a checkpoint; a second Ctrl-C does not wait for it."""

    def request_stop(number: int, _: object) -> None:
        if monitor.stop_requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        monitor.stop_requested = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)


def _is_dvc(process: psutil.Process) -> bool:
    return any(os.path.basename(word) in ("dvc", "dvc.exe") for word in process.cmdline()[:3])


def _guardians() -> list[psutil.Process] | None:
    """The processes up to the DVC that runs this stage. None if they are already gone."""
    try:
        launcher = Orders.received().launcher
        guardians = [psutil.Process(launcher)] if launcher else []
        if "DVC_STAGE" not in os.environ:
            return guardians
        parents = psutil.Process().parents()
        for index, parent in enumerate(parents):
            with suppress(psutil.AccessDenied):
                if _is_dvc(parent):
                    return guardians + parents[: index + 1]
        return guardians + parents[:1]  # DVC is being used as a library.
    except psutil.NoSuchProcess:
        return None


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def take_children_along() -> None:
    """Have today's children end when this process does, even by `kill -9`."""
    script = (
        "import sys, psutil\n"
        "children = [psutil.Process(int(pid)) for pid in sys.argv[1:]]\n"
        "sys.stdin.read()\n"
        "for child in filter(psutil.Process.is_running, children): child.terminate()"
    )
    pids = [str(child.pid) for child in psutil.Process().children()]
    reaper = subprocess.Popen(
        [sys.executable, "-P", "-c", script, *pids],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(reaper.poll)  # This keeps its input open until the end.


def die_with_parent(monitor: Monitor) -> None:
    """Left alone, an orphaned stage would overwrite the next run's outputs."""
    guardians = _guardians()

    def watch() -> None:
        while guardians is not None and all(map(_alive, guardians)):
            time.sleep(0.5)
        monitor.stop_requested = True
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
