"""Finding a policy's file, and reading what it says of itself. This needs no torch."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

from rlpipe.layout import POLICY_FILE
from rlpipe.params import Json
from rlpipe.tensorfile import read_state

FORMAT, VERSION = "policy", 1


@contextmanager
def located(source: str | os.PathLike[str], root: Path = Path()) -> Iterator[Path]:
    """The file of a path under `root`, of a run's folder, or of a URI such as `models:/pong/1`."""
    scheme, is_uri, _ = str(source).partition(":/")
    if is_uri and (fetchers := entry_points(group="rlpipe.policy_sources", name=scheme)):
        with tempfile.TemporaryDirectory() as folder:
            yield fetchers[scheme].load()(str(source), Path(folder))
    else:
        path = root / Path(source).expanduser()
        yield path / POLICY_FILE if path.is_dir() else path


def read_about(path: Path) -> Json:
    return read_state(path, FORMAT, VERSION, only="about")["about"]
