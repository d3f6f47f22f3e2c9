"""Fetching what a `models:/` URI names."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rlpipe.errors import RlpipeError
from rlpipe.layout import POLICY_FILE
from rlpipe_flows.project import Project
from rlpipe_flows.promotions import ALIAS, history
from rlpipe_flows.results import Result
from rlpipe_flows.tracking.location import team_server
from rlpipe_flows.tracking.store import Store, uri_of

_URI = re.compile(r"models:/([\w-]+)(?:/(\d+)|/latest|@([\w-]+))")


def find_version(uri: str) -> tuple[MlflowClient, ModelVersion]:
    """Resolves the URI itself, since MLflow would ask its global registry and not the project's."""
    if not (parts := _URI.fullmatch(uri)):
        raise RlpipeError(
            f"{uri}: write models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS"
        )
    name, number, alias = parts.groups()
    try:
        client = _client(uri, name, alias == ALIAS)
        if alias:
            return client, client.get_model_version_by_alias(name, alias)
        if not number:
            newest = client.get_registered_model(name).latest_versions or []
            number = max((int(x.version) for x in newest), default=1)
        return client, client.get_model_version(name, str(number))
    except MlflowException as error:
        raise RlpipeError(f"{uri}: {error.message}") from error


def _client(uri: str, name: str, for_champion: bool) -> MlflowClient:
    project = None
    with suppress(RlpipeError):
        project = Project.find()
    if project and for_champion and history(project, name):
        from rlpipe_flows.tracking.champions import Champions

        # `plan` may ask for it before `register` has rebuilt the registry.
        Champions(Store(project), recording=False).settle(name)
    if team_server():
        return MlflowClient(team_server(), team_server())
    if not project:
        raise RlpipeError(f"{uri}: run this inside a project, or set MLFLOW_TRACKING_URI")
    return Store(project).client


def _download(client: MlflowClient, version: ModelVersion, folder: Path) -> Path:
    try:
        source = client.get_model_version_download_uri(version.name, version.version)
        path = download_artifacts(source, dst_path=str(folder), tracking_uri=client.tracking_uri)
    except MlflowException as error:
        raise RlpipeError(f"{uri_of(version)}: {error.message}") from error
    return Path(path)


def fetch_registered(uri: str, folder: Path) -> Path:
    return _download(*find_version(uri), folder) / "data" / POLICY_FILE


def fetch_result(client: MlflowClient, version: ModelVersion, folder: Path) -> Result:
    model = _download(client, version, folder)
    result, name = Result.inside(model / "results"), uri_of(version)
    if not (result.evaluated.exists() and "policy_sha256" in version.tags):
        raise RlpipeError(f"{name} was not registered by rlpipe")
    shutil.copyfile(model / "data" / POLICY_FILE, result.policy)
    if not result.is_whole() or result.record["name"] != version.name:
        raise RlpipeError(f"{name} holds the results of another policy or run")
    return result
