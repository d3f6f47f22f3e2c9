"""How a stage tells its caller what it is doing."""

from collections.abc import Mapping

from rlpipe.errors import Interrupted


class Monitor:
    """Silent; an interface overrides what it shows, and sets `stop_requested`."""

    stop_requested = False

    def progress(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        """Called often, so it must be cheap."""

    def validated(self, env_steps: int, score: float) -> None:
        """A round of greedy play. A resumed run tells its earlier ones again."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def spent(self, seconds: Mapping[str, float]) -> None:
        """Where a finished stage's time went, by activity."""

    def check_stop(self) -> None:
        if self.stop_requested:
            raise Interrupted("stopped before the work was done")
