"""How a stage tells its caller what it is doing."""

from rlpipe.errors import Interrupted


class Monitor:
    """Silent; an interface overrides `progress` and `note`, and sets `stop_requested`."""

    stop_requested = False

    def progress(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        """Called often, so it must be cheap."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def check_stop(self) -> None:
        if self.stop_requested:
            raise Interrupted("stopped before the work was done")
