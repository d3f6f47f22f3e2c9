"""Fetching the policy file of a `models:/` URI."""

import re
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from rlpipe.errors import RlpipeError
from rlpipe.layout import POLICY_FILE
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import team_server
from rlpipe_flows.tracking.store import Store

_URI = re.compile(r"models:/([\w-]+)(?:/(\d+)|/latest|@([\w-]+))")


def fetch_registered(uri: str, folder: Path) -> Path:
    """Resolves the URI itself, since MLflow would ask its global registry and not the project's."""
    if not (parts := _URI.fullmatch(uri)):
        raise RlpipeError(
            f"{uri}: write models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS"
        )
    name, version, alias = parts.groups()
    client = MlflowClient(team_server(), team_server()) if team_server() else _own_client(uri)
    try:
        if alias:
            version = client.get_model_version_by_alias(name, alias).version
        elif not version:
            newest = client.get_registered_model(name).latest_versions or []
            version = max((int(x.version) for x in newest), default=1)
        source = client.get_model_version_download_uri(name, str(version))
        path = download_artifacts(source, dst_path=str(folder), tracking_uri=client.tracking_uri)
    except MlflowException as error:
        raise RlpipeError(f"{uri}: {error.message}") from error
    return Path(path) / "data" / POLICY_FILE


def _own_client(uri: str) -> MlflowClient:
    try:
        project = Project.find()
    except RlpipeError:
        raise RlpipeError(f"{uri}: run this inside a project, or set MLFLOW_TRACKING_URI") from None
    return Store(project).client
