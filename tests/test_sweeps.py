"""Sweeps: their checks, their search, and one whole one that is interrupted."""

import csv
import math
import os
import re
import signal
import statistics
import sys

import pytest
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState, create_trial
from ruamel.yaml import YAML

from harness import TESTS, experiment, params
from projects import create, runs_of, worked
from rlpipe.config.sweeps import SweepParams
from rlpipe.errors import RlpipeError
from rlpipe.files import read_json
from rlpipe_flows.params_file import write_params
from rlpipe_flows.project import Project
from rlpipe_flows.sweeps.definition import Definition
from rlpipe_flows.sweeps.search import Search, values_of

RATES = {"agent.lr": {"low": 1e-6, "high": 0.1, "log": True}}


def sweeping(base=None, **sweep):
    raw = params({"a": base or experiment("toys:Choice-v0", agent={"lr": 1e-12})})
    return raw | {"sweeps": {"s": {"experiment": "a", "space": RATES} | sweep}}


@pytest.fixture
def define(tmp_path):
    def define(raw, name="s"):
        write_params(tmp_path / "params.yaml", raw)
        return Definition(Project(TESTS, tmp_path, tmp_path), name)

    return define


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"experiment": "aa"}, "s.experiment: 'aa' is not under experiments. Did you mean 'a'"),
        ({"space": {"agent.lrr": [1]}}, "s.space.agent.lrr: .*Did you mean 'lr'"),
        ({"space": {"agent.gamma": {"low": 0.9, "high": 2}}}, "agent.gamma: with 2, "),
        ({"space": {"agent.lr": 0.1}}, "should be a list of choices, or a range"),
        ({"space": {"agent.lr": {"low": 2, "high": 1}}}, "should be below high"),
        ({"space": {"agent.lr": {"low": 0, "high": 1, "log": True}}}, "start above 0"),
        ({"space": {"agent.lr": {"low": "x", "high": 1}}}, "low: 'x' is not a number"),
        ({"space": {"agent.lr": [1], "agent": {"lr": [2]}}}, "agent.lr more than once"),
        ({"space": {"evaluate.epsilon": [0, 1]}}, "should be a setting under env"),
        ({"seeds": [0]}, r"seeds and final_seeds share \[0\]"),
        ({"metric": "info_profit_mean"}, "metric: should be one of return_mean"),
        ({"trials": 1001}, "trials: should be less than or equal to 1000"),
    ],
)
def test_mistakes_are_refused(define, sweep, message):
    with pytest.raises(RlpipeError, match=message):
        define(sweeping(**sweep))


def test_a_missing_extra_or_sweep_is_named(define, monkeypatch):
    with pytest.raises(RlpipeError, match=r"'t' is not under `sweeps`.* There is: s"):
        define(sweeping(), "t")
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(RlpipeError, match="needs rlpipe's extra `sweep`"):
        define(sweeping())


def test_a_range_is_whole_where_its_setting_is(define):
    space = {
        "agent": {"n_step": {"low": "1e0", "high": 5.0}, "gamma": {"low": 0, "high": 1}},
        "env.kwargs.prize": {"low": 1, "high": 3},
        "env.kwargs.size": {"low": 1.0, "high": 3.0},
    }
    assert define(sweeping(space=space)).whole == {"agent.n_step", "env.kwargs.prize"}


def test_trials_never_see_the_test_conditions(define):
    validation, test = ({"env": {"kwargs": {"prize": x}}} for x in (2, 3))
    base = experiment("toys:Choice-v0", train={"validation": validation}, evaluate=test)
    sweep = define(sweeping(base))
    assert sweep.trial_params({})["experiments"]["a"]["evaluate"]["env"] == validation["env"]
    assert sweep.final_params({})["experiments"]["a"]["evaluate"]["env"] == test["env"]


def test_only_what_changes_scores_starts_a_new_search(define):
    first = define(sweeping()).identity
    assert define(sweeping(trials=99, parallel=3, final_seeds=[5])).identity == first
    assert define(sweeping(seeds=[7])).identity != first
    assert define(sweeping(experiment("toys:Choice-v0", 900))).identity != first


def search(folder, space=RATES, **settings):
    settings = SweepParams(experiment="a", space=space, **settings)
    return Search(folder / "study.db", "s", settings, set())


@pytest.mark.parametrize("minimize", [False, True])
def test_the_search_closes_in_and_a_restart_draws_nothing_twice(tmp_path, minimize):
    misses = []
    for trials in (2, 40):
        study = search(tmp_path, trials=trials, minimize=minimize)
        while (number := study.propose()) is not None:
            misses.append(abs(math.log10(values_of(study.trials()[number])["agent.lr"]) + 3))
            study.finish(number, TrialState.COMPLETE, misses[-1] if minimize else -misses[-1])
    assert len(set(misses)) == len(misses) == 40
    assert abs(study.score(study.ranked()[0])) == min(misses) < 0.2
    assert statistics.median(misses[10:]) < 0.9  # That of blind draws is 1.25.


def test_a_space_of_choices_is_tried_once_over(tmp_path):
    study = search(tmp_path, {"agent.network.hidden": [[8], [8, 8]], "env.id": ["=a", "b"]})
    assert [study.propose() for _ in range(5)] == [0, 1, 2, 3, None]
    assert {"agent.network.hidden": [8, 8], "env.id": "=a"} in map(values_of, study.trials())


def test_a_trial_below_the_median_is_weak_and_a_tie_goes_to_the_quicker(tmp_path):
    study = search(tmp_path)
    for returns in ([0, 4, 9], [0, 8, 9], [0, 6, 9]):
        study.report(number := study.propose(), returns)
        study.finish(number, TrialState.COMPLETE, 9)
    assert [x.number for x in study.ranked()] == [1, 2, 0]
    for score, weak in ((5, True), (7, False)):
        study.report(number := study.propose(), [0, score])
        assert [study.is_weak(number, x) for x in (0.2, 0.5, 1)] == [False, weak, False]
    assert search(tmp_path).unfinished() == [3, 4]
    assert not search(tmp_path, metric="length_mean").is_weak(3, 0.5)


def test_an_interrupted_sweep_prunes_carries_on_and_prints_a_winner(tmp_path, monkeypatch):
    """Three good trials are put in its study, so that the real poor one is below their median."""
    base = experiment("toys:Choice-v0", 1600, agent={"lr": 1e-12}, evaluate={"episodes": 20})
    space = {"agent.lr": [1e-12, 0.01, 0.5]}
    raw = sweeping(base, space=space, trials=5, parallel=1, final_seeds=[0], prune_after=0.1)
    project = create(tmp_path / "project", raw)
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("RLPIPE_STATE_DIR", raising=False)
    definition = Definition(Project.find(), "s")
    study = Search(definition.study, "s", definition.settings, set())._study
    choices = {"agent.lr": CategoricalDistribution(["1e-12", "0.01", "0.5"])}
    known = {"value": 0.75, "intermediate_values": dict.fromkeys(range(11), 0.75)}
    study.add_trials([create_trial(params={"agent.lr": "0.5"}, distributions=choices, **known)] * 3)

    first = project.start("rlpipe", "sweep", "s")
    before = next(line for line in first.stdout if line.startswith("trial"))
    os.killpg(first.pid, signal.SIGINT)
    assert "Traceback" not in first.communicate(timeout=60)[0] and first.returncode == 130
    output = project.call("rlpipe", "sweep", "s")
    assert "4 of 5 trials are done" in output and "trial 3," not in output
    assert re.search("agent.lr=1e-12: pruned at step", before + output)
    assert "On fresh seeds, return_mean is 1 (1)" in output

    pasted = YAML(typ="safe").load(output.rpartition("`experiments`:")[2])
    assert pasted == {"s_best": {"extends": "a", "agent": {"lr": 0.01}}}
    raw["experiments"] |= pasted
    raw["run"]["experiments"] = ["s_best"]
    project.write(raw)
    assert worked(project.call("dvc", "repro", "evaluate")) == []

    with (project.root / "models/sweeps/s/trials.csv").open() as table:
        rows = {x["agent.lr"]: (x["state"], x["score"]) for x in list(csv.DictReader(table))[3:]}
    assert rows == {"1e-12": ("pruned", ""), "0.01": ("complete", "1.0")}
    best = read_json(project.root / "models/sweeps/s/summary.json")["best"]
    assert [x.name for x in (project.root / ".rlpipe/workspaces").iterdir()] == [best["workspace"]]
    assert not list((project.root / ".rlpipe/runs").rglob("*.safetensors"))
    runs = {x.info.run_id: x for x in runs_of(project)}
    nesting = {
        (x.info.run_name, runs[x.data.tags["mlflow.parentRunId"]].info.run_name, x.info.status)
        for x in runs.values()
        if x.info.run_name != "sweep s"
    }
    good = f"trial {best['trial']}"
    assert nesting >= {
        (good, "sweep s", "FINISHED"),
        (f"trial {7 - best['trial']}", "sweep s", "KILLED"),
        ("a-1000", good, "FINISHED"),
        ("s_best-0", "sweep s", "FINISHED"),
    }
