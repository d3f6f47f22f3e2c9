"""Where a stage's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Each moment counts towards one activity, or with None towards none."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._activity: str | None = None
        self._since = 0.0

    def turn_to(self, activity: str | None) -> None:
        now = time.perf_counter()
        if self._activity:
            self.seconds[self._activity] += now - self._since
        self._activity, self._since = activity, now

    @contextmanager
    def on(self, activity: str | None) -> Iterator[None]:
        """Interrupts the present activity."""
        before = self._activity
        self.turn_to(activity)
        try:
            yield
        finally:
            self.turn_to(before)
