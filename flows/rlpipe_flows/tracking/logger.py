"""Lightning's end of the feed."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger

from rlpipe_flows.tracking.feed import Feed


class FeedLogger(Logger):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    @property
    def name(self) -> str:
        return "rlpipe"

    @property
    def version(self) -> int:
        return 0

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._feed.send({"step": step, "metrics": dict(metrics)})

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The feed's first message holds them all."""
