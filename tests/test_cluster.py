"""`rlpipe run --ray` on two real nodes, with an S3 server as the only way between them."""

import socket
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from prefect.context import SettingsContext
from prefect.settings import PREFECT_API_URL, temporary_settings

from harness import experiment, params, same_tensors
from loopback import Loopback
from projects import create, mlflow_of, wait_for, worked
from rlpipe.errors import RlpipeError
from rlpipe.files import read_json, write_text
from rlpipe.stages.params import Needs
from rlpipe_flows.cli import main
from rlpipe_flows.cluster import node
from rlpipe_flows.cluster.job import Terms
from rlpipe_flows.cluster.offers import Offers
from rlpipe_flows.cluster.remote import Remote, open_cache
from rlpipe_flows.run_state import dvc_hash
from rlpipe_flows.ui.addresses import free_port
from study import Study

# It stands still once, late in training, on the node that the test will kill.
WRAPPER = """
import os, time
import gymnasium as gym

class Scaled(gym.Wrapper):
    def __init__(self, env, table):
        super().__init__(env)
        self.scale, self.steps = float(open(table).read()), 0

    def step(self, action):
        self.steps += 1
        if self.steps == 90 and "node1" in os.getcwd() and "train" in os.environ["DVC_STAGE"]:
            open(os.environ["TMPDIR"] + "/stalled", "w").close()
            time.sleep(300)
        observation, reward, *rest = self.env.step(action)
        return observation, reward * self.scale, *rest
"""
ENV = {"wrappers": [{"name": "mine.scaling:Scaled", "kwargs": {"table": "../data/scale.txt"}}]}
PARAMS = params({"a": experiment("toys:Choice-v0", env=ENV)}, seeds=[0, 1])


@pytest.fixture
def project(tmp_path):
    project = create(tmp_path / "driver" / "project", PARAMS)
    for name, text in {"mine/scaling.py": WRAPPER, "../data/scale.txt": "3"}.items():
        (project.root / name).parent.mkdir()
        (project.root / name).write_text(text)
    (project.root / "password.txt").write_text("not for the nodes")
    return project


def test_a_study_survives_a_node_and_equals_a_local_one(project, tmp_path, monkeypatch):
    with closing(Loopback(tmp_path / "cluster")) as cluster:
        cluster.start_storage()
        cluster.serve(project)
        for number in (0, 1):
            cluster.start_node(number)
        state = {"RLPIPE_STATE_DIR": str(project.root / ".rlpipe")}
        run = project.start("rlpipe", "run", "--ray", cluster.address, **state)
        try:
            stalled = cluster.folder / "node1" / "stalled"
            wait_for(lambda: stalled.exists() or run.poll() is not None, 180, 0.2)
            sent = {x.name for x in (cluster.folder / "node1").glob("rlpipe-*/*/files/*/*")}
            cluster.kill("node1")
            output = run.communicate(timeout=300)[0]
        finally:
            run.kill()
        assert run.returncode == 0, output
        assert not list((cluster.folder / "node0").glob("rlpipe-*"))
    assert {"toys.py", "mine", "scale.txt"} <= sent and "password.txt" not in sent
    assert "Trying again" in output and "Resuming from step 480" in output
    assert worked(project.call("dvc", "repro")) == []
    assert len(mlflow_of(project).search_model_versions("name = 'a'")) == 2
    record = read_json(project.path("train", "a", "run.json"))
    assert record["git_commit"] == project.call("git", "rev-parse", "HEAD").strip()
    assert not list((project.root / ".rlpipe" / "runs").rglob("*.safetensors"))

    monkeypatch.chdir(project.root)
    monkeypatch.syspath_prepend(project.root)
    for seed in (0, 1):
        local = Study(
            tmp_path / str(seed), params(PARAMS["experiments"], seeds=[seed]), project.root
        )
        ours = project.path("train", "a", "policy.safetensors", seed)
        assert same_tensors(ours, local.train("a").weights("a"))
        assert project.metrics("evaluate", "a", seed)["return_mean"] == 3


def test_what_is_missing_is_named_before_any_work(project, tmp_path, monkeypatch, capsys):
    def refusal(address):
        assert main(["run", "--ray", address]) == 1
        return capsys.readouterr().err

    monkeypatch.chdir(project.root)
    monkeypatch.setattr("sys.path", [*sys.path])
    nowhere = f"127.0.0.1:{free_port()}"
    assert "dvc remote add" in refusal(nowhere)
    project.call("dvc", "remote", "add", "--default", "store", str(tmp_path / "store"))
    assert f"cannot reach a Ray cluster at {nowhere}" in refusal(nowhere)
    monkeypatch.setattr("rlpipe_flows.cluster.prerequisites._CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "is not a Ray cluster" in refusal(f"127.0.0.1:{other.getsockname()[1]}")
    assert "should be HOST:PORT" in refusal("http://127.0.0.1:8265")
    monkeypatch.setitem(sys.modules, "prefect_ray", None)
    assert "needs rlpipe's extra `ray`" in refusal(nowhere)
    assert not (project.root / "models").exists()


def test_a_node_that_cannot_work_says_why(tmp_path):
    remote = {"url": str(tmp_path)}
    terms = Terms("token", node.installed_code(), remote, {}, None)
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        settings = SettingsContext.get().serialize()
    with pytest.raises(RlpipeError, match="another version of rlpipe"):
        node.inspect(replace(terms, code="other"), settings)
    with pytest.raises(RlpipeError, match="lacks what the driver has just stored"):
        node.inspect(terms, settings)
    Remote(remote).greet(answering=False)
    with pytest.raises(RlpipeError, match="Set PREFECT_API_URL"):
        node.inspect(terms, settings)


SMALL = {"CPU": 8, "memory": 4e9}
LARGE = {"CPU": 2, "memory": 40e9}


@pytest.mark.parametrize(
    ("nodes", "needs", "cpus", "gpus"),
    [
        ([SMALL, LARGE], Needs(device="auto", threads=4), 4, 0),
        ([SMALL, LARGE], Needs(threads=4, replay_bytes=10**10), 2, 0),
        ([SMALL, LARGE | {"GPU": 1}], Needs(device="auto", threads=4), 2, 1),
        ([SMALL, LARGE | {"GPU": 1}], Needs(), 1, 0),
    ],
)
def test_a_stage_asks_for_what_some_node_can_give(nodes, needs, cpus, gpus):
    expected = {"num_cpus": cpus, "num_gpus": gpus, "memory": needs.memory_bytes}
    assert Offers(nodes, False).request("x", needs) == expected


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        (Needs(device="cuda"), "no node has a GPU"),
        (Needs(device="cuda:1"), "Ray chooses the GPU"),
        (Needs(replay_bytes=10**10), "needs 10.7 GB of memory.* more than 4.0 GB"),
        (Needs(keeps_checkpoints=True), "keep_replay needs RLPIPE_STATE_DIR"),
    ],
)
def test_a_stage_that_no_node_can_hold_is_refused(needs, message):
    with pytest.raises(RlpipeError, match=message):
        Offers([SMALL], False).request("x", needs)


@pytest.mark.parametrize("damage", [None, Path.unlink, lambda x: x.write_text("other")])
def test_a_result_is_taken_from_the_remote_only_if_it_is_whole(tmp_path, damage):
    key, md5, settings = "a" * 64, dvc_hash(b"weights"), {"url": str(tmp_path / "store")}
    place = Path("files", "md5", md5[:2], md5[2:])
    entry = Path("runs", key[:2], key, "b" * 64)
    for path, text in {place: "weights", entry: f"outs: [{{md5: {md5}}}]"}.items():
        write_text(tmp_path / "node" / path, text)
    ours = open_cache(tmp_path / "driver")
    assert not Remote(settings).collect(ours, key)
    Remote(settings).publish(open_cache(tmp_path / "node"), key)
    if damage:
        (tmp_path / "store" / place).chmod(0o600)
        damage(tmp_path / "store" / place)
    assert Remote(settings).collect(ours, key) == (not damage)
    assert (tmp_path / "driver" / entry).exists() == (not damage)
