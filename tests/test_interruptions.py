"""Real processes, stopped in every way that we know of."""

import copy
import os
import shutil
import signal
import socket
import sys
import time
from types import SimpleNamespace

import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.states import Cancelling

from harness import experiment, params
from projects import clone, create, descendants, mlflow_of, running, runs_of, wait_for, worked
from rlpipe.errors import RlpipeError
from rlpipe.files import read_csv, read_json
from rlpipe.plan import Plan
from rlpipe_flows.capacity import require_room
from rlpipe_flows.project import Project

pytestmark = pytest.mark.xdist_group("interruptions")

STEADY = {"lr_decay": {"scale": 1}, "epsilon_steps": 300}
TRAIN = {"checkpoint_every": 200, "validation": {"episodes": 0}}
SINGLE = {"env": {"count": 1}, "warmup": {"steps": 400}}
PARAMS = params({"x": experiment("toys:Steered-v0", 4000, agent=STEADY, train=TRAIN, **SINGLE)})
SLOW = {"TOYS_PAUSE": "0.005"}  # Leaves time to interrupt, and changes no result.


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """Ready to train, with the weights that an undisturbed run ends with."""
    folder = tmp_path_factory.mktemp("interruptions")
    project = create(folder / "warm", PARAMS)
    project.call("dvc", "repro", "warmup@x-0")
    reference = clone(project, folder / "reference")
    reference.call("dvc", "repro", "train@x-0")
    project.expected = weights(reference)
    return project


@pytest.fixture
def project(warm, tmp_path):
    return clone(warm, tmp_path / "project")


def weights(project):
    return project.path("train", "x", "policy.safetensors").read_bytes()


def is_recorded(project):
    return "train@x-0" in (project.root / "dvc.lock").read_text()


def start_training(project, *command):
    """The process, once it has saved a new checkpoint."""
    before = project.checkpoints("x")[-1:]
    process = project.start(*command, **SLOW)
    wait_for(lambda: project.checkpoints("x")[-1:] > before or process.poll() is not None)
    assert process.poll() is None, process.communicate()[0]
    return process


def cancel_in_prefect(process):
    """What the UI's button does, on the server that this `rlpipe run` started."""
    port = next(x.cmdline()[-2] for x in descendants(process) if "private" in x.cmdline())
    with SyncPrefectClient(f"http://127.0.0.1:{port}/api") as client:
        newest = max(client.read_flow_runs(), key=lambda run: run.created)
        client.set_flow_run_state(newest.id, Cancelling(), force=True)


def test_every_way_of_stopping_saves_a_checkpoint_and_records_nothing(warm, project, tmp_path):
    def stage_of(process):
        return [x for x in descendants(process) if "stage" in x.cmdline()][-1]

    for command, stop in [
        ("dvc repro", lambda process: stage_of(process).terminate()),
        ("dvc repro", lambda process: os.killpg(process.pid, signal.SIGINT)),
        ("dvc repro", lambda process: process.kill()),
        ("rlpipe run", lambda process: process.terminate()),
        ("rlpipe run", lambda process: process.kill()),
        ("rlpipe run", cancel_in_prefect),
    ]:
        process = start_training(project, *command.split())
        everyone = descendants(process)
        children = [x for x in everyone if "stdin.read" not in str(x.cmdline())]
        children = [x for x in children if "private" not in x.cmdline()]
        saved = project.checkpoints("x")[-1]
        time.sleep(0.3)
        stop(process)
        wait_for(lambda children=children: not running(children), 10)
        wait_for(lambda everyone=everyone: not running(everyone), 30)  # Prefect's server too.
        assert "Traceback" not in process.communicate()[0]
        assert process.returncode != 0 and not is_recorded(project)
        assert project.checkpoints("x")[-1] > saved

    step = int(project.checkpoints("x")[-1].stem.removeprefix("step-"))
    assert f"from step {step:,} of 4,000" in project.call("rlpipe", "status")
    project.call("rlpipe", "report")
    assert f"at step {step:,} of 4,000" in (project.root / "models/interim/index.html").read_text()
    assert len((project.root / "models/interim/curves.csv").read_text()) > 1000
    assert "keep" in project.call("rlpipe", "clean", "--yes") and project.checkpoints("x")
    project.root = project.root.rename(tmp_path / "moved")
    assert f"Resuming from step {step:,}" in project.call("dvc", "repro")
    assert weights(project) == warm.expected
    assert [run.info.status for run in runs_of(project)] == ["FINISHED"]


def test_two_runs_of_one_stage_take_turns(warm, project):
    first = start_training(project, "rlpipe", "stage", "train", "x", "0")
    second = project.start("rlpipe", "stage", "train", "x", "0")
    assert "Waiting for an earlier train x" in second.stdout.readline()
    first.terminate()
    assert "stopped at step" in first.communicate()[0]
    assert "Resuming from step" in second.communicate()[0]
    assert (first.returncode, second.returncode) == (130, 0)
    assert weights(project) == warm.expected


def test_a_crash_a_full_disk_and_a_cut_checkpoint_lose_nothing(warm, project):
    output = project.call("dvc", "repro", fails=True, TOYS_CRASH="700")
    assert "the simulator fell over" in output and "toys.py" in output
    *_, earlier, latest = project.checkpoints("x")

    # The next checkpoint is written to a device that has no space.
    full = "import os, sys, rlpipe.files as f, rlpipe_flows.cli as c\n"
    full += "def fsync(fd):\n    os.write(os.open('/dev/full', os.O_WRONLY), b'x')\n"
    full += "f.os.fsync = fsync\nsys.exit(c.main('stage train x 0'.split()))"
    output = project.call(sys.executable, "-c", full, fails=True)
    assert "No space left" in output and "rlpipe clean" in output and "Traceback" not in output
    assert project.checkpoints("x")[-1] == latest and not is_recorded(project)

    os.truncate(latest, latest.stat().st_size // 2)
    output = project.call("dvc", "repro", "train@x-0")
    assert "Skipping a damaged checkpoint" in output
    assert f"Resuming from step {int(earlier.stem.removeprefix('step-')):,}" in output
    assert weights(project) == warm.expected


def test_training_outlasts_an_unreachable_mlflow(warm, project):
    with socket.socket() as silent:  # Bound and not listening, so it refuses connections.
        silent.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        output = project.call("dvc", "repro", fails=True, **variables)
    assert "The results are safe" in output and "Traceback" not in output
    assert weights(project) == warm.expected
    assert worked(project.call("dvc", "repro")) == []
    (run,) = runs_of(project)
    history = mlflow_of(project).get_metric_history(run.info.run_id, "train/loss")
    rows = read_csv(project.path("train", "x", "progress.csv"))
    assert sorted((x.step, x.value) for x in history) == [(x["env_steps"], x["loss"]) for x in rows]


def test_raising_the_steps_continues_a_run_that_kept_its_replay(warm, project):
    raw = copy.deepcopy(PARAMS)
    for steps in (1000, 4000):
        raw["experiments"]["x"]["train"] |= {"steps": steps, "keep_replay": True}
        project.write(raw)
        output = project.call("dvc", "repro", "train@x-0")
    assert "Resuming from step 1,000" in output
    assert weights(project) == warm.expected
    del raw["experiments"]["x"]["agent"]["lr_decay"]  # The default schedule follows the total.
    project.write(raw)
    assert "cannot use the checkpoint at step" in project.call("rlpipe", "status")


def test_a_study_beyond_the_disk_is_refused_with_the_figures(project, monkeypatch):
    monkeypatch.chdir(project.root)
    found = Project.find()
    files = {path: read_json(path) for path in (project.root / "models/resolve").rglob("*.json")}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(RlpipeError, match=r"needs 0\.2 MB .* has 0\.0 MB free"):
        require_room(found, Plan.read(found.models.plan), files)
