"""What a node is told about a stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rlpipe.params import Json
from rlpipe_flows.orders import Orders


class File(NamedTuple):
    md5: str | None
    """None for a folder."""
    executable: bool = False


@dataclass(frozen=True)
class Terms:
    """The same for all the jobs of a flow run."""

    token: str
    """Names this run's folder on each node, and cannot be guessed."""
    code: str
    """A digest of the driver's rlpipe."""
    remote: Json
    variables: dict[str, str]
    shared_state: str | None
    """The driver's state folder, which a node uses if it sees `beacon` there."""

    def beacon(self) -> Path | None:
        return Path(self.shared_state, "locks", f"ray-{self.token}") if self.shared_state else None


@dataclass(frozen=True)
class Job:
    """Its paths are relative to a new folder."""

    id: str
    stage: str
    key: str
    """In DVC's run cache."""
    files: dict[str, File]
    root: str
    workspace: str
    import_paths: dict[str, str]
    """Each with its place on the driver."""
    orders: Orders
