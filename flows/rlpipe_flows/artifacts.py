"""What a flow run shows in Prefect's UI, beside its tasks and logs."""

import re
import time
from contextlib import suppress
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from rlpipe.files import read_json
from rlpipe_flows.console import Position
from rlpipe_flows.project import Project
from rlpipe_flows.report.remarks import score_rows, study_remarks
from rlpipe_flows.ui.addresses import mlflow_address

_PROGRESS_SECONDS = 5


class TaskProgress:
    """A bar and a line in the log, for a stage that lasts."""

    def __init__(self, stage: str) -> None:
        self._stage, self._shown = stage, 0.0
        self._bar: UUID | None = None

    def update(self, position: Position) -> None:
        self._shown = self._shown or time.monotonic()
        if time.monotonic() - self._shown >= _PROGRESS_SECONDS:
            self._shown = time.monotonic()
            get_run_logger().info(position.text())
            self._draw(min(100, 100 * position.done / position.total), position.text())

    def finish(self) -> None:
        if self._bar:
            self._draw(100, "done")

    def _draw(self, percent: float, text: str) -> None:
        with suppress(Exception):  # A server that is away must not stop the training.
            description = _plain(f"{self._stage}: {text}")
            self._bar = self._bar or create_progress_artifact(percent, description=description)  # type: ignore[assignment]
            update_progress_artifact(self._bar, percent, description)  # type: ignore[arg-type]


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!#])", r"\\\1", text)


def publish_scores(project: Project) -> None:
    summary = read_json(project.models.report / "summary.json")
    synced, mlflow = read_json(project.registered), mlflow_address(project)
    heading, *rows = ([*map(_plain, row)] for row in score_rows(summary, synced["versions"]))
    for row, result in zip(rows, summary["results"], strict=True):
        if mlflow:
            version = synced["versions"][f"{result['run']}/{result['seed']}"]
            row[-1] = f"[{row[-1]}]({mlflow}/#/models/{result['run']}/versions/{version})"
    table = "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
    notes = study_remarks(summary) + synced["warnings"]
    notes.append(f"Report: {project.shown(project.models.report / 'index.html')}")
    create_markdown_artifact("\n\n".join([table, *map(_plain, notes)]), "scores", "Scores")
