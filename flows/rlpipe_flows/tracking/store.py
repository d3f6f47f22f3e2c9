"""Runs in MLflow. Writing the same thing twice changes nothing."""

import json
import logging
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from rlpipe.files import atomically
from rlpipe_flows.project import Project
from rlpipe_flows.tracking.location import database, experiment_name, team_server, tracking_uri

_STORED_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
PARENT_TAG = "mlflow.parentRunId"
_MAX_PARAM_LENGTH = 6000  # MLflow's limit.


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings under dotted names that MLflow accepts."""
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and all(map(str.isidentifier, value)):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value)
    return flat


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


class Store:
    def __init__(self, project: Project) -> None:
        self.project = project
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # MLflow's own defaults spend four minutes on a server that is down.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        self.uri = tracking_uri(project)
        with self.exclusive():
            if not team_server() and not database(project).exists():
                self._create_database()
            self.client = MlflowClient(self.uri, self.uri)
            self.experiment_id = self._experiment()

    def exclusive(self) -> FileLock:
        """MLflow crashes when two processes create the same thing."""
        return FileLock(self.project.lock_path("mlflow"))

    def _create_database(self) -> None:
        """Built aside, since a kill during MLflow's migrations leaves a database it cannot open."""
        partial = database(self.project).with_suffix(".partial")
        for leftover in self.project.state.glob(f"{partial.name}*"):
            leftover.unlink()
        MlflowClient(f"sqlite:///{partial.as_posix()}")
        with closing(sqlite3.connect(partial)) as made, atomically(database(self.project)) as path:
            with closing(sqlite3.connect(path)) as copy:
                made.backup(copy)
        with suppress(PermissionError):  # Windows keeps a file that MLflow has open.
            partial.unlink()

    def _experiment(self) -> str:
        artifacts = None if team_server() else (self.project.state / "artifacts").as_uri()
        found = self.client.get_experiment_by_name(experiment_name())
        if found is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # Pages for training.
            try:
                return self.client.create_experiment(experiment_name(), artifacts, kind)
            except MlflowException:  # Another machine may have been quicker.
                if not (found := self.client.get_experiment_by_name(experiment_name())):
                    raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        if (
            artifacts
            and (old := found.artifact_location) != artifacts
            and old.endswith("/artifacts")
        ):
            self._relocate(old, artifacts)
        return found.experiment_id

    def _relocate(self, old: str, new: str) -> None:
        """MLflow stores absolute paths, and the project has moved."""
        with closing(sqlite3.connect(database(self.project))) as connection, connection:
            for table, column in _STORED_PATHS:
                connection.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new)
                )

    def model(self, name: str) -> RegisteredModel | None:
        return next(iter(self.client.search_registered_models(f"name = '{name}'")), None)

    def version(self, name: str, policy_sha256: str) -> ModelVersion | None:
        query = f"name = '{name}' and tags.policy_sha256 = '{policy_sha256}'"
        return next(iter(self.client.search_model_versions(query)), None)

    def run(
        self, record: Mapping[str, Any], parent: str | None = None
    ) -> AbstractContextManager["TrackedRun"]:
        """The one MLflow run for a `run.json`, or for what is known of it before training."""
        spec = record["spec"]
        tags = {
            "rlpipe.run": record["name"],
            "rlpipe.workspace": record["workspace"],
            "mlflow.source.git.commit": record["git_commit"],
            PARENT_TAG: parent,
        }
        return self.run_with_id(record["id"], f"{record['name']}-{spec['seed']}", tags, spec)

    @contextmanager
    def run_with_id(
        self, own_id: str, name: str, tags: Mapping[str, str | None], settings: Mapping[str, Any]
    ) -> Iterator["TrackedRun"]:
        """`name` and `tags` are for a run that does not exist yet."""
        own_id = uuid.UUID(own_id).hex
        with FileLock(self.project.lock_path(f"mlflow-{own_id}")):
            query = f"tags.`rlpipe.id` = '{own_id}'"
            if found := self.client.search_runs([self.experiment_id], query, max_results=1):
                run = found[0]
            else:
                given = {key: x for key, x in tags.items() if x} | {"rlpipe.id": own_id}
                run = self.client.create_run(self.experiment_id, tags=given, run_name=name)
            params = [
                Param(key, value[:_MAX_PARAM_LENGTH])
                for key, value in flatten(settings).items()
                if key not in run.data.params
            ]
            self.client.log_batch(run.info.run_id, params=params)
            yield TrackedRun(self.client, run)


class TrackedRun:
    def __init__(self, client: MlflowClient, run: Run) -> None:
        self.client, self.run, self.id = client, run, run.info.run_id
        self._steps: dict[str, set[int]] = {}

    def add_points(self, points: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        """Log the points that MLflow lacks. A resumed run offers earlier ones again."""
        new, now = [], int(time.time() * 1000)
        for step, metrics in points:
            for key, value in metrics.items():
                if key not in self._steps:
                    known = self.client.get_metric_history(self.id, key)
                    self._steps[key] = {metric.step for metric in known}
                if step not in self._steps[key]:
                    self._steps[key].add(step)
                    new.append(Metric(key, value, now, step))
        self.client.log_batch(self.id, metrics=new)

    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self.client.update_run(self.id, status)
        elif status != "FINISHED" or self.client.get_run(self.id).info.status != status:
            self.client.set_terminated(self.id, status)
