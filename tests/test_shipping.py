"""One agent's way from Prefect's form to a served champion, in a real browser.

The tests share a project, and each takes it a step further.
"""

import copy
import json
import os
import re
import shutil
import signal
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import av
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from prefect.client.orchestration import SyncPrefectClient

from harness import edit, experiment, params
from projects import create, descendants, mlflow_of, running, wait_for, worked
from rlpipe import load_policy
from rlpipe.files import file_digest, read_json
from rlpipe_flows.cli import main
from rlpipe_flows.ui.addresses import free_port
from rlpipe_flows.ui.services import answers
from scratch import Scratch

pytestmark = pytest.mark.xdist_group("shipping")

MARKUP = "<img src=x onerror=document.title='run'>"
SECTIONS = {
    "env": {"kwargs": {"note": MARKUP}},
    "agent": {"lr": 1e-12},
    "evaluate": {"film_steps": 9},
}
PARAMS = params({"a": experiment("toys:Side-v0", 400, **SECTIONS)})
REWARD = "float(action == self.half)"
RATES = (0.001, 0.002)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Version 1 has learnt nothing, and scored high while the reward was ten times today's."""
    project = create(tmp_path_factory.mktemp("shipping") / "project", PARAMS)
    edit(project.root / "toys.py", REWARD, f"10 * {REWARD}")
    project.call("dvc", "repro")
    edit(project.root / "toys.py", f"10 * {REWARD}", REWARD)
    return project


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and "CI" not in os.environ:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page.requested = []
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()


@pytest.fixture
def rlpipe(project, monkeypatch, capsys):
    """A command in this process, which has the libraries loaded."""
    monkeypatch.chdir(project.root)
    for name in ("MLFLOW_TRACKING_URI", "RLPIPE_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.path", sys.path.copy())

    def call(*arguments, fails=False):
        assert bool(main(list(map(str, arguments)))) == fails, capsys.readouterr()
        return "".join(capsys.readouterr())

    return call


@contextmanager
def serving(project, *command, **variables):
    process = project.start(*command, **variables)
    try:
        yield process
    finally:
        everyone = descendants(process)
        os.killpg(process.pid, signal.SIGTERM)
        process.output = process.communicate(timeout=60)[0]
        wait_for(lambda: not running(everyone), 20)


def champion(project):
    version = mlflow_of(project).get_model_version_by_alias("a", "champion")
    return version.tags["policy_sha256"]


def digests(project):
    found = mlflow_of(project).search_model_versions("name = 'a'")
    return [x.tags["policy_sha256"] for x in sorted(found, key=lambda x: int(x.version))]


def test_the_report_needs_nothing_beside_it(project, page, tmp_path):
    errors, alone = [], shutil.copy(project.root / "models/report/index.html", tmp_path)
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto(f"file://{alone}")
    page.wait_for_function("document.querySelector('video').videoWidth > 0")
    assert page.evaluate("[...document.images].filter(x => x.naturalWidth).length") == 5
    assert page.locator("svg").count() == 2 and "<img src=x" in page.inner_text("body")
    assert page.title() == "rlpipe report" and errors == []
    assert [x for x in page.requested if not x.startswith("data:")] == [f"file://{alone}"]
    figures = sorted(x.name for x in (project.root / "models/report/figures").iterdir())
    assert figures == ["a-seconds.pdf", "a-seconds.svg", "a-steps.pdf", "a-steps.svg"]


def submit(page, form, override):
    page.goto(form)
    page.get_by_role("button", name="Add item").last.click()
    page.get_by_role("tabpanel", name="Form").get_by_role("textbox").first.fill(override)
    for _ in range(5):  # The form takes its time to notice, and till then sends an empty item.
        page.wait_for_timeout(2000)
        with page.expect_response("**/create_flow_run") as response:
            page.get_by_role("button", name="Submit").click()
        if response.value.ok:
            break
    assert response.value.ok, response.value.text()
    assert response.value.json()["parameters"]["overrides"] == [override]
    return response.value.json()["id"]


def test_two_runs_from_the_form_finish_and_their_versions_compare(project, page, tmp_path):
    before = (project.root / "params.yaml").read_bytes()
    with serving(project, "rlpipe", "ui") as ui:
        form, mlflow = [ui.stdout.readline().split()[-1] for _ in range(3)][1:]
        prefect = form.partition("/deployments")[0]
        sockets = [x for child in descendants(ui) for x in child.net_connections()]
        assert {x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        foreign = {"Origin": "http://elsewhere.invalid"}
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(f"{prefect}/api/health", None, foreign))

        runs = [submit(page, form, f"agent.lr={rate}") for rate in RATES]
        page.goto("about:blank")  # Its animations would take a core from the runs.
        with SyncPrefectClient(f"{prefect}/api") as client:
            for run in runs:
                wait_for(lambda x=run: client.read_flow_run(x).state.is_final(), 400, 1)
            first, second = map(client.read_flow_run, runs)
            assert first.state.is_completed() and second.state.is_completed()
            assert second.start_time < first.end_time
            names = {x.name for x in client.read_task_runs()}
            assert {"plan", "train@a-0", "register"} < names

        page.goto(f"{prefect}/runs/flow-run/{runs[0]}?tab=Artifacts")
        expect(page.get_by_text("Completed").first).to_be_visible()
        page.get_by_text("scores", exact=True).first.click()
        link = page.get_by_role("link", name="models:/a/").first
        assert link.get_attribute("href").startswith(f"{mlflow}/#/models/a/versions/")
        page.screenshot(path=tmp_path / "prefect.png")

        page.goto(link.get_attribute("href"))
        expect(page.get_by_text("<img src=x").first).to_be_attached()
        page.screenshot(path=tmp_path / "version.png")
        page.goto(f"{mlflow}/#/models/a")
        for number in (2, 3):
            row = page.get_by_role("row").filter(has_text=f"Version {number}")
            row.get_by_role("checkbox").click()
        page.get_by_test_id("compareButton").click()
        expect(
            page.get_by_role("row", name=re.compile(r"agent.lr 0.00[12] 0.00[12]"))
        ).to_be_visible()
        page.screenshot(path=tmp_path / "compare.png", full_page=True)
        assert page.title() != "run"
        assert all(x.startswith(("http://127.0.0.1:", "data:", "blob:")) for x in page.requested)
    assert ui.returncode == 0 and "Traceback" not in ui.output
    assert (project.root / "params.yaml").read_bytes() == before
    assert champion(project) == digests(project)[0] and len(digests(project)) == 3


def test_the_same_values_in_the_file_train_nothing(project, rlpipe):
    workspaces = [x.name for x in (project.root / ".rlpipe/workspaces").iterdir()]
    assert "nothing would be trained" in rlpipe("status", "--id", workspaces[0])
    assert "no clear difference" in rlpipe("compare", *(f"{x}:a" for x in workspaces))
    raw = copy.deepcopy(PARAMS)
    raw["experiments"]["a"]["agent"]["lr"] = RATES[0]
    project.write(raw)
    assert worked(project.call("dvc", "repro")) == []
    assert project.metrics("evaluate", "a")["return_mean"] == 1
    assert champion(project) == digests(project)[0] and len(digests(project)) == 3
    assert f"workspace {workspaces[0]}" in rlpipe("clean", "--yes")
    assert not list((project.root / ".rlpipe/workspaces").iterdir())


def test_a_larger_reward_neither_ranks_nor_wins(project, rlpipe):
    assert float(mlflow_of(project).get_model_version("a", "1").tags["return_mean"]) > 1
    assert "module toys changed" in rlpipe("compare", "models:/a/1", "a", fails=True)
    assert "is now the champion" in rlpipe("promote", "a")
    assert "stays the champion, since the candidate is worse" in rlpipe("promote", "models:/a/1")
    today = file_digest(project.path("train", "a", "policy.safetensors"))
    other = 2 + (digests(project)[1] == today)
    assert "not better beyond noise" in rlpipe("promote", f"models:/a/{other}")
    assert champion(project) == today

    mlflow_of(project).set_registered_model_alias("a", "champion", other)
    project.call("rlpipe", "stage", "register")
    record = read_json(project.root / "promotions/a.json")["promotions"]
    assert [x["policy_sha256"] for x in record] == [digests(project)[0], today, champion(project)]
    assert champion(project) == digests(project)[other - 1]


def test_a_fresh_clone_gets_every_champion_back(project, tmp_path):
    project.call("dvc", "remote", "add", "--default", "store", str(tmp_path / "remote"))
    for command in ("dvc push", "git add .", "git commit -m Promote"):
        project.call(*command.split())
    project.call("git", "clone", ".", str(tmp_path / "clone"))
    clone = Scratch(tmp_path / "clone")
    clone.call("dvc", "pull")
    assert worked(clone.call("dvc", "repro")) == []
    (clone.root / ".rlpipe/registered/project.json").unlink()
    clone.call("rlpipe", "stage", "register")
    assert sorted(digests(clone)) == sorted(digests(project))
    assert champion(clone) == champion(project)
    for version in (client := mlflow_of(clone)).search_model_versions("name = 'a'"):
        assert len(client.get_metric_history(version.run_id, "validation/return")) > 2
    assert "promotions" not in clone.call("git", "status", "--short")


def test_the_champion_is_served_filmed_and_listed(project, rlpipe, tmp_path):
    policy, port = load_policy("models:/a@champion"), free_port("mlflow", None)
    observations = policy.make_env(8, seed=0).reset()[0]
    command = f"mlflow models serve -m models:/a@champion --env-manager local --port {port}"
    with serving(project, *command.split(), MLFLOW_TRACKING_URI="sqlite:///.rlpipe/mlflow.db"):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"), pause=0.5)
        body = json.dumps({"inputs": observations.tolist()}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, headers)
        served = json.load(urllib.request.urlopen(request))["predictions"]
    np.testing.assert_array_equal(served, policy.act(observations))

    for name in ("film.mp4", "film.gif"):
        assert rlpipe("play", "--episodes=3", "--film", tmp_path / name).count("Return 1.00") == 3
        with av.open(tmp_path / name) as film:
            assert len(list(film.decode(video=0))) == 3
    assert "160, 240, 320, 400, best, last" in rlpipe("play", "a", "--checkpoint", fails=True)
    assert "step-0000000240" in rlpipe("play", "--checkpoint=240", "--film", tmp_path / "x.webm")
