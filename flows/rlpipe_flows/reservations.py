"""Sharing out this machine's cores and memory among stages."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rlpipe.errors import Interrupted
from rlpipe.machine import usable_cores
from rlpipe_flows.capacity import total_memory


class Reservations:
    def __init__(self) -> None:
        self._total = self._free = (usable_cores(), int(0.9 * total_memory()))
        self._changed = threading.Condition()
        self._waiting: list[tuple[int, str]] = []

    @contextmanager
    def hold(
        self, stage: str, rank: int, cores: int, memory: int, stopped: Callable[[], bool]
    ) -> Iterator[None]:
        """The lowest rank goes first. A stage larger than the machine runs alone."""
        cores, memory = min(cores, self._total[0]), min(memory, self._total[1])

        def is_next() -> bool:
            fits = cores <= self._free[0] and memory <= self._free[1]
            return fits and min(self._waiting) == (rank, stage)

        with self._changed:
            self._waiting.append((rank, stage))
            while not (stopped() or is_next()):
                self._changed.wait(1)
            self._waiting.remove((rank, stage))
            self._changed.notify_all()
            if stopped():
                raise Interrupted(f"{stage} did not start")
            self._free = (self._free[0] - cores, self._free[1] - memory)
        try:
            yield
        finally:
            with self._changed:
                self._free = (self._free[0] + cores, self._free[1] + memory)
                self._changed.notify_all()
