"""Where MLflow keeps its data. Importing this does not import MLflow."""

import os
from pathlib import Path

from rlpipe_flows.project import Project


def team_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def database(project: Project) -> Path:
    return project.state / "mlflow.db"


def tracking_uri(project: Project) -> str:
    return team_server() or f"sqlite:///{database(project).as_posix()}"


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "rlpipe"
