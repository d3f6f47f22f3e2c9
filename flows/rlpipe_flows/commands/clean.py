"""`rlpipe clean`."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from rlpipe_flows.console import size_text, table_text
from rlpipe_flows.locks import if_free
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import RunState, folder_bytes, lock_text
from rlpipe_flows.workspaces import lock_name


class _Item(NamedTuple):
    folder: Path
    lock: str
    what: str
    precious: bool
    """It holds training that nothing else does."""


def _items(project: Project) -> Iterator[_Item]:
    recorded = lock_text(project)
    for folder in sorted(project.workspaces.glob("*")):
        workspace = project.within(folder.name)
        recorded += lock_text(workspace)
        finished = (workspace.models.report / "summary.json").exists()
        what = "results stay in DVC's cache" if finished else "unfinished"
        yield _Item(
            folder, lock_name(folder.name), f"workspace {folder.name}: {what}", not finished
        )
    for state in RunState.all(project):
        if steps := state.steps():
            finished = steps[-1] >= state.about()["spec"]["train"]["steps"]
            what = f"{'kept replay' if finished else 'unfinished'} at step {steps[-1]:,}"
        elif state.result.exists() and not state.is_recorded(recorded):
            what = "finished, but not recorded by DVC"
        else:
            what = ""
        yield _Item(
            state.folder, state.lock_name, f"{state.label}: {what or 'leftovers'}", bool(what)
        )


def main(everything: bool, yes: bool) -> None:
    project = Project.find()
    with ExitStack() as locks:
        rows, doomed = [], []
        for item in _items(project):
            if not locks.enter_context(if_free(project, item.lock)):
                verdict = "keep (in use)"
            elif item.precious and not everything:
                verdict = "keep (--all deletes)"
            else:
                verdict = "delete"
                doomed.append(item.folder)
            rows.append([verdict, size_text(folder_bytes(item.folder)), item.what])
        if rows:
            print(table_text(rows))
        if not doomed:
            print("Nothing to delete.")
        elif yes or (
            sys.stdin.isatty() and input("Delete? [y/N] ").strip().lower() in ("y", "yes")
        ):
            size = sum(map(folder_bytes, doomed))
            for folder in doomed:
                shutil.rmtree(folder)
            print(f"Freed {size_text(size)}.")
        else:
            print("Nothing was deleted; --yes goes ahead without asking.")
