"""The process that copies a training run's feed into MLflow."""

import json
import os
import queue
import sys
import threading
import time
import traceback
from typing import Any

from rlpipe_flows.loading import loading
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project

_BATCH_SECONDS = 2
_ORPHAN_SECONDS = 5


def _read(messages: "queue.SimpleQueue[dict[str, Any]]", ended: threading.Event) -> None:
    """Always drains the pipe, so that a slow server never blocks the training."""
    message = {}
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            messages.put(message := json.loads(line))
    if killed := "status" not in message:
        messages.put({"status": "KILLED"})
    ended.set()
    time.sleep(_ORPHAN_SECONDS if killed else 30)
    os._exit(1)


def main() -> None:
    messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    ended = threading.Event()
    threading.Thread(target=_read, args=(messages, ended), daemon=True).start()
    record = messages.get()

    with loading():
        from rlpipe_flows.tracking.store import Store

    with Store(Project.find()).run(record, Orders.received().parent_run) as run:
        run.set_status("RUNNING")
        while True:
            ended.wait(_BATCH_SECONDS)
            batch = [messages.get() for _ in range(messages.qsize())]
            run.add_points((x["step"], x["metrics"]) for x in batch if "metrics" in x)
            if batch and "status" in batch[-1]:
                run.set_status(batch[-1]["status"])
                return


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # The reader thread may still hold standard input.
