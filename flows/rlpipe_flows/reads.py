"""Catching an environment that reads a project file of which the pipeline knows nothing."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rlpipe.errors import RlpipeError
from rlpipe.sources import is_within
from rlpipe_flows.project import Project


def _is_code(path: Path) -> bool:
    return path.suffix in (".py", ".pyc") or any(
        part.startswith(".") or part.endswith(("-info", "-packages")) for part in path.parts
    )


def watch_reads(project: Project, known: Iterable[str]) -> Callable[[], None]:
    """Returns a check of what Python has opened since. The watch lasts as long as the process."""
    opened: dict[bool, set[str]] = {False: set(), True: set()}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            writing = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            opened[writing].add(os.path.abspath(os.fsdecode(arguments[0])))

    def check() -> None:
        root = project.root
        places = [project.models.root, project.state, Path(sys.prefix)]
        places += [Path(os.path.normpath(root / name)) for name in known]
        read = (x for x in map(Path, opened[False] - opened[True]) if x.is_relative_to(root))
        names = [x.relative_to(root) for x in read if x.is_file() and not is_within(x, places)]
        if unknown := sorted(str(name) for name in names if not _is_code(name)):
            raise RlpipeError(
                f"the environment reads {', '.join(unknown[:5])}, and an edit there would rerun "
                "nothing. List the files or their folder under env.files, or else env.untracked."
            )

    sys.addaudithook(hook)
    return check
