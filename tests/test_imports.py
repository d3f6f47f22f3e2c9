"""Experiments that take their policy `from` elsewhere."""

import pytest

from harness import Lab, experiment, params
from rlpipe.errors import RlpipeError
from rlpipe.stages.imports import import_policy
from rlpipe.stages.params import ImportSpec

ENV = {"id": "toys:Side-v0"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("source")).single(ENV["id"], env={"stack": 2}).train()


def imported(study, location):
    spec = ImportSpec(**study.files[study.models.spec("train", "x", 0)])
    import_policy(spec, location, study.outputs("train"))
    return study


@pytest.mark.parametrize(("variant", "score"), [(None, 1), ("mirrored", 0)])
def test_is_evaluated_with_its_own_preprocessing(lab, trained, variant, score):
    location = str(trained.outputs("train"))
    study = lab.study(params({"x": {"from": location, "env": ENV | {"variant": variant}}}))
    assert imported(study, location).evaluate()["return_mean"] == score
    assert study.weights().read_bytes() == trained.weights().read_bytes()


def test_a_policy_that_changed_since_the_plan_is_refused(lab, trained):
    study = lab.study(params({"x": {"from": str(trained.weights()), "env": ENV}}))
    other = min((trained.outputs("train") / "extras" / "checkpoints").iterdir())
    with pytest.raises(RlpipeError, match="changed after the pipeline started"):
        imported(study, str(other))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "x.from: this policy needs toys:Side-v0. A policy file alone never runs code"),
        ({"env": ENV, "from": "absent.safetensors"}, "x.from: cannot read the policy file"),
        ({"env": ENV, "from": 3}, "x.from: should be a path"),
        ({"env": ENV, "train": {"steps": 9}}, "x.train: .* is not trained"),
        ({"env": ENV, "agent": {"lr": 0.5}}, "x.agent: .* is not trained"),
        ({"env": {"id": "CartPole-v1"}}, r"x.env: it has shape=\(8,\).*needs shape=\(6, 20, 20\)"),
    ],
)
def test_mistakes_are_refused(lab, trained, entry, message):
    with pytest.raises(RlpipeError, match=message):
        lab.study(params({"x": {"from": str(trained.weights())} | entry}))


def test_may_extend_an_experiment_but_cannot_be_a_target(lab, trained):
    experiments = {
        "a": experiment(ENV["id"], agent={"lr": 0.5}),
        "x": {"extends": "a", "from": str(trained.weights())},
    }
    assert lab.study(params(experiments)).probes["x"].spaces.stack == 2
    with pytest.raises(RlpipeError, match="'x' is imported, not trained"):
        lab.study(params(experiments, {"y": {"copy_through": "all"}}, transfer=("a", "x")))
