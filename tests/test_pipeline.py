"""`dvc repro` and `rlpipe run` on copies of one built project."""

import copy
import json
import shutil
import sys

import pytest

from harness import edit, experiment, params
from projects import clone, create, mlflow_of, runs_of, worked
from rlpipe.files import file_digest, read_csv, read_json

pytestmark = pytest.mark.xdist_group("pipeline")

PARAMS = params(
    {"a": experiment("toys:Side-v0", agent={"lr": 0.001}, evaluate={"episodes": 20})},
    {"frozen": {"copy_through": "conv3", "lr_scale": 0}},
    transfer=("a", "a"),
)
RUNS = ["a", "a-a-frozen"]
LOAD = """
import sys, mlflow.pyfunc, rlpipe
ours = rlpipe.load_policy("models:/a/1")
rlpipe.load_policy("models:/a/latest")
observations = ours.make_env(32, seed=0).reset()[0]
mlflow.set_tracking_uri("sqlite:///.rlpipe/mlflow.db")
rlpipe.load_policy("models:/a@champion")
theirs = mlflow.pyfunc.load_model("models:/a@champion").predict(observations)
truth = observations[:, 0, 0, -1] > 100
print((ours.act(observations) == truth).all(), (theirs == truth).all())
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = create(tmp_path_factory.mktemp("built") / "mes expériences", PARAMS)
    project.output = project.call("dvc", "repro")
    return project


@pytest.fixture
def project(built, tmp_path):
    return clone(built, tmp_path / "a copy")


def test_a_run_ends_with_scores_a_report_and_registered_models(built):
    assert "models:/a-a-frozen/1" in built.output and "models/report/index.html" in built.output
    assert not any(x in built.output for x in ("Warning", "WARNING", "INFO", "GPU available"))
    summary = read_json(built.root / "models/report/summary.json")
    assert [row["run"] for row in summary["results"]] == RUNS
    assert (summary["results"][0]["return_mean"], summary["results"][0]["episodes"]) == (1, 20)
    assert "<svg" in (built.root / "models/report/index.html").read_text()
    assert not list((built.root / ".rlpipe/runs").rglob("*.safetensors"))
    assert len(list(built.path("train", "a", "extras/checkpoints").iterdir())) == 4
    tracked = {run.info.run_name: run for run in runs_of(built)}
    assert sorted(tracked) == ["a-0", "a-a-frozen-0"]
    data = tracked["a-0"].data
    assert (data.params["agent.lr"], data.params["agent.gamma"]) == ("0.001", "0.99")
    assert data.metrics["evaluate/return_mean"] == 1


def test_a_transfers_verdict_is_in_the_summary_the_report_and_mlflow(built):
    (transfer,) = read_json(built.root / "models/report/summary.json")["transfers"]
    assert transfer["source_cost"]["env_steps"] == 800
    verdict = "too few seeds to tell"
    assert transfer["verdict"] == verdict and f"against scratch: {verdict}" in built.output
    assert verdict in (built.root / "models/report/index.html").read_text()
    data = next(run.data for run in runs_of(built) if run.info.run_name == "a-a-frozen-0")
    assert data.tags["transfer.verdict"] == verdict
    assert data.metrics["transfer/area"] == transfer["area"]["difference"]
    assert data.metrics["transfer/source_env_steps"] == 800
    tags = mlflow_of(built).get_model_version("a-a-frozen", "1").tags
    assert tags["source_version"] == "models:/a/1"
    assert tags["git_commit"] == built.call("git", "rev-parse", "HEAD").strip()


def test_a_moved_alias_and_a_new_recording_rerun_what_they_feed(project):
    client = mlflow_of(project)
    client.set_registered_model_alias("a", "best", "1")
    assert "Recorded 40 episodes" in project.call("rlpipe", "record", "a", "shown", "--episodes=40")
    raw = copy.deepcopy(PARAMS)
    raw["experiments"]["b"] = {"from": "models:/a@best"}
    raw["experiments"]["c"] = experiment(
        "toys:Side-v0", agent={"algorithm": "bc", "dataset": "shown", "batch_size": 8}
    )
    raw["run"]["experiments"] += ["b", "c"]
    raw["run"]["transfer"]["sources"] = ["b"]
    project.write(raw)
    project.call("dvc", "repro", "transfer", "evaluate")
    policy = project.path("train", "a", "policy.safetensors")
    record = read_json(project.path("train", "b-a-frozen", "run.json"))
    assert record["source_policy"] == file_digest(policy)
    assert project.metrics("train", "c")["held_out_accuracy"] == 1
    assert [project.metrics("evaluate", run)["return_mean"] for run in "bc"] == [1, 1]

    other = client.get_model_version("a-a-frozen", "1")
    client.set_registered_model_alias(
        "a", "best", client.create_model_version("a", other.source).version
    )
    shutil.rmtree(project.root / "shown")
    project.call("rlpipe", "record", str(policy), "shown", "--episodes=41")
    status = project.call("rlpipe", "status")
    assert "policy_sha256" in status and "dataset shown" in status
    assert worked(project.call("dvc", "repro", "train@b-0")) == ["train@b-0"]
    stale = json.loads(project.call("dvc", "status", "--json")).keys()
    assert {"train@c-0", "transfer@b-a-frozen-0"} <= stale and "train@a-0" not in stale


def test_dvc_shows_metrics_and_plots(project):
    shown = json.loads(project.call("dvc", "metrics", "show", "--json"))[""]["data"]
    assert shown["models/evaluate/a/0/metrics.json"]["data"]["return_mean"] == 1
    project.call("dvc", "plots", "show")
    assert "models/train/a/0/validation.csv" in (project.root / "dvc_plots/index.html").read_text()


def test_respelling_and_comments_rerun_nothing(project):
    edit(project.root / "params.yaml", "0.001", "1e-3")
    edit(project.root / "params.yaml", "steps: 800", "steps: 8e2")
    edit(project.root / "params.yaml", "dqn", "DQN")
    text = (project.root / "params.yaml").read_text()
    (project.root / "params.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    edit(project.root / "toys.py", "import os\n", "import os  # A remark.\n")
    assert "nothing would be trained" in project.call("rlpipe", "status")
    assert worked(project.call("dvc", "repro")) == []


def test_evaluation_settings_retrain_nothing_and_old_ones_come_from_the_cache(project):
    project.call("git", "add", ".")
    project.call("git", "commit", "-m", "Build")
    output = project.call("dvc", "exp", "run", "-S", "experiments.a.evaluate.episodes=7")
    assert worked(output) == ["evaluate@a-0", "evaluate_transfer@a-a-frozen-0"]
    assert len(read_csv(project.path("evaluate", "a", "episodes.csv"))) == 7
    project.write(PARAMS)
    assert project.call("rlpipe", "status").count("from DVC's cache") == 2
    assert worked(project.call("dvc", "repro")) == []
    assert project.metrics("evaluate", "a")["episodes"] == 20
    assert {run.data.metrics["evaluate/episodes"] for run in runs_of(project)} == {20}


def test_other_seeds_come_from_the_shared_cache_and_are_placed_in_models(project):
    project.write(PARAMS | {"run": PARAMS["run"] | {"seeds": [1]}})
    shutil.rmtree(project.root / "models")
    before = (project.root / "params.yaml").read_bytes()
    output = project.call("rlpipe", "run", "--seeds", "0")
    assert "train@a-0: cached" in output and ": done in" not in output
    assert (project.root / "params.yaml").read_bytes() == before
    assert project.metrics("evaluate", "a")["episodes"] == 20


def test_an_edited_environment_reruns_unless_accepted(project):
    edit(project.root / "toys.py", "import os\n", "import os\nimport sys\n")
    assert "module toys changed" in project.call("rlpipe", "status")
    assert "train@a-0: accepted" in project.call("rlpipe", "accept")
    assert read_json(project.root / "accepted.json")["accepted"]
    assert worked(project.call("dvc", "repro")) == []
    edit(project.root / "toys.py", "float(action == self.half)", "2.0")
    project.call("dvc", "repro", "resolve")
    assert "train@a-0" in json.loads(project.call("dvc", "status", "--json"))


def test_a_moved_project_loads_its_registered_models(built, project):
    hidden = built.root.rename(built.root.with_name("elsewhere"))
    try:
        assert worked(project.call("dvc", "repro")) == []
        assert project.call(sys.executable, "-c", LOAD).splitlines()[-1] == "True True"
    finally:
        hidden.rename(built.root)


def test_files_that_a_killed_dvc_left_torn_cost_no_work(project):
    record = project.root / "dvc.lock"
    text = record.read_text()
    record.write_text(text[: text.index("  train@a-0:") + 20])
    (project.root / ".dvc/tmp/rwlock").write_text("")
    assert worked(project.call("dvc", "repro")) == []
    assert "nothing would be trained" in project.call("rlpipe", "status")


def test_the_registry_is_rebuilt_from_the_files(built, project):
    shutil.rmtree(project.root / ".rlpipe")
    shutil.rmtree(project.root / "models")
    assert worked(project.call("dvc", "repro")) == []
    for name in RUNS:
        (version,) = mlflow_of(project).search_model_versions(f"name = '{name}'")
        policy = built.path("train", name, "policy.safetensors")
        assert version.tags["policy_sha256"] == file_digest(policy)
        history = mlflow_of(project).get_metric_history(version.run_id, "validation/return")
        rows = read_csv(built.path("train", name, "validation.csv"))
        assert sorted((x.step, x.value) for x in history) == [
            (x["env_steps"], x["return"]) for x in rows
        ]


@pytest.mark.parametrize("command", ["dvc repro", "rlpipe run", "rlpipe status"])
def test_mistakes_are_explained_before_any_work(project, command):
    edit(project.root / "params.yaml", "batch_size", "batchsize")
    edit(project.root / "params.yaml", "toys:Side-v0", "CartPol-v1")
    output = project.call(*command.split(), fails=True)
    assert "Did you mean 'batch_size'" in output and "Did you mean 'CartPole-v1'" in output
    assert "Traceback" not in output and worked(output) == []
    assert project.path("train", "a", "policy.safetensors").exists()


def test_a_replay_beyond_the_memory_is_refused_with_the_figures(project):
    raw = copy.deepcopy(PARAMS)
    raw["experiments"]["a"]["agent"]["replay_capacity"] = 10**9
    raw["experiments"]["a"]["train"]["steps"] = 10**9
    project.write(raw)
    output = project.call("dvc", "repro", fails=True)
    assert "1,217.0 GB of it for the replay" in output and worked(output) == []
