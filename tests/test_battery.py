"""The example of docs/environments.md, as written there."""

import json
import re
import sys

import pytest

from catalogue import CHECKOUT
from harness import edit
from projects import clone, runs_of, worked
from scratch import Scratch

pytestmark = pytest.mark.xdist_group("battery")

PAGE = (CHECKOUT / "docs" / "environments.md").read_text("utf-8")
RUNS = ("continuous", "discrete")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("battery"))
    project.call("rlpipe", "init", ".")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (project.root / name).write_text(text)
    project.call(sys.executable, "make_prices.py")
    project.output = project.call("dvc", "repro")
    return project


@pytest.fixture
def project(built, tmp_path):
    return clone(built, tmp_path / "copy")


def test_both_policies_beat_the_rule_on_the_test_weeks(built):
    assert "no rgb_array" in (built.root / "models/report/index.html").read_text()
    assert "differ in" not in built.output  # One is compiled, and the other is not.
    rule = float(built.call(sys.executable, "rule.py"))
    tracked = {run.info.run_name: run.data.metrics for run in runs_of(built)}
    for run in RUNS:
        profit = built.metrics("evaluate", run)["info_profit_mean"]
        assert profit > rule > 500
        assert f"{run} seed 0, per episode: profit {profit:,.2f}" in built.output
        assert tracked[f"{run}-0"]["evaluate/info_profit_mean"] == profit


@pytest.mark.parametrize(
    ("name", "old", "new", "stages"),
    [
        ("battery.py", "Each hour", "Every hour", []),
        ("test.csv", "price\n", "price\n60\n", ["evaluate"]),
        ("validation.csv", "price\n", "price\n60\n", ["train"]),
        ("train.csv", "price\n", "price\n60\n", ["probe", "train", "warmup"]),
        ("battery.py", "/ 100", "/ 50", ["evaluate", "probe", "train", "warmup"]),
    ],
)
def test_an_edit_changes_the_inputs_of_just_the_stages_that_read_it(
    project, name, old, new, stages
):
    edit(project.root / name, old, new)
    probed = worked(project.call("dvc", "repro", "resolve"))
    stale = [x for x in json.loads(project.call("dvc", "status", "--json")) if "@" in x]
    found = sorted(x.removesuffix("-0") for x in probed + stale)
    assert found == [f"{stage}@{run}" for stage in stages for run in RUNS]


def test_data_that_changes_within_a_stage_or_is_read_unseen_fails_it(project):
    path, start = project.root / "battery.py", "        super().reset(seed=seed)\n"
    edit(path, start, f"{start}        open('test' + '.csv').close()\n")
    assert "the environment reads test.csv" in project.call("dvc", "repro", fails=True)
    edit(path, "'test' + '.csv').close()", "'train.csv', 'a').write('60\\n')")
    output = project.call("dvc", "repro", fails=True)
    assert "file train.csv changed after the pipeline started" in output
