"""A Ray actor that carries stages' lines to the driver, and the order to stop back."""

from collections import defaultdict


class Mailbox:
    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = defaultdict(list)
        self._stopped: set[str] = set()

    def post(self, job_id: str, lines: list[str]) -> bool:
        """Whether the job should stop."""
        self._lines[job_id] += lines
        return job_id in self._stopped

    def take(self, job_id: str, stop: bool) -> list[str]:
        if stop:
            self._stopped.add(job_id)
        return self._lines.pop(job_id, [])
