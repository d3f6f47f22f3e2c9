"""What a flow tells the stages that it starts, through a variable that DVC passes on."""

import json
import os
from typing import Literal, NamedTuple

_VARIABLE = "RLPIPE_ORDERS"


class Orders(NamedTuple):
    launcher: int | None = None
    """The process that shows this stage's progress, and that the stage must not outlive."""
    role: Literal["alone", "driver", "node"] = "alone"
    """A driver leaves the playing to a cluster's nodes."""
    parent_run: str | None = None
    """The MLflow run to nest under."""
    run_id: str | None = None
    """Keeps the attempts at one training in one MLflow run."""
    git_commit: str | None = None
    """A node has no repository to ask."""

    @classmethod
    def received(cls) -> "Orders":
        return cls(**json.loads(os.environ.get(_VARIABLE, "{}")))

    def variables(self) -> dict[str, str]:
        """For a stage that this process launches."""
        return {_VARIABLE: json.dumps(self._replace(launcher=os.getpid())._asdict())}
