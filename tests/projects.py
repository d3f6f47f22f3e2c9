"""Real projects, for the tests that go through DVC, Prefect and MLflow."""

import functools
import re
import shutil
import tempfile
import time
from pathlib import Path

import psutil
from mlflow import MlflowClient

from harness import TESTS
from scratch import Scratch


@functools.cache
def _empty_database():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        MlflowClient(f"sqlite:///{folder}/mlflow.db")
        return Path(folder, "mlflow.db").read_bytes()


def create(root, params, scripts=None):
    """It gets MLflow's tables ready made, which saves seconds. Clones from git make their own."""
    project = Scratch(root, scripts).init(params)
    shutil.copy(TESTS / "toys.py", root)
    (root / ".rlpipe").mkdir()
    (root / ".rlpipe" / "mlflow.db").write_bytes(_empty_database())
    return project


def clone(project, root):
    shutil.copytree(project.root, root, symlinks=True)
    return Scratch(root)


def worked(output):
    """The stages that `dvc repro` ran, of those that step an environment."""
    return sorted(re.findall(r"Running stage '(\w+@[\w-]+)'", output))


def mlflow_of(project):
    return MlflowClient(f"sqlite:///{project.root / '.rlpipe' / 'mlflow.db'}")


def runs_of(project):
    client = mlflow_of(project)
    return client.search_runs([client.get_experiment_by_name("rlpipe").experiment_id])


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def running(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, processes))
