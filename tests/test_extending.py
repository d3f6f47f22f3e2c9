"""The example of docs/extending.md, in a project of its own."""

import re
import sys

import pytest
from ruamel.yaml import YAML

from catalogue import CHECKOUT
from harness import experiment, params
from projects import create
from rlpipe.config.checks import check_params
from rlpipe.config.params import only
from rlpipe.errors import ParamsError, RlpipeError
from rlpipe.files import read_json
from rlpipe.policy import load_policy
from rlpipe.stages.plan import make_plan
from rlpipe.tensorfile import read_state, write_state

PAGE = (CHECKOUT / "docs" / "extending.md").read_text("utf-8")
CODE, SETTINGS = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
EXPERIMENTS = YAML(typ="safe").load(SETTINGS)


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "cem.py").write_text(CODE)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    sys.modules.pop("cem", None)


def test_the_example_goes_through_every_stage_and_loads_only_where_it_is_named(root):
    project = create(root, only(EXPERIMENTS))
    project.call("dvc", "repro")
    random = read_json(root / "models/probe/pole/probe.json")["random_score"]["return_mean"]
    assert project.metrics("evaluate", "pole")["return_mean"] > 4 * random

    script = "import rlpipe; print(rlpipe.load_policy('models:/pole/1').act([[0, 0, 0.2, 1]]))"
    assert project.call(sys.executable, "-P", "-c", script).endswith("[1]\n")
    (root / "params.yaml").write_text("# cem:CrossEntropy cem:Waves\nx: my_cem:CrossEntropy\n")
    refusal = project.call(sys.executable, "-c", script, fails=True)
    assert "if you trust it, `import cem` first" in refusal


def test_an_edit_reruns_only_what_uses_the_module(root):
    config = check_params(only(EXPERIMENTS | {"other": experiment("CartPole-v1")}), root)
    before = make_plan(config, root, {}).sources
    (root / "cem.py").write_text(CODE.replace("torch.sin", "torch.cos"))
    after = make_plan(config, root, {}).sources
    changed = [
        (x, stage) for x in after for stage in after[x] if after[x][stage] != before[x][stage]
    ]
    assert changed == [("pole", "train"), ("pole", "evaluate")]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"algorithm": "cem:Crossentropy"}, "Did you mean 'CrossEntropy'"),
        ({"algorithm": "cem:Waves"}, "not a subclass of rlpipe.algorithms.base.Algorithm"),
        ({"algorithm": "nowhere:Thing"}, "agent.algorithm: cannot import nowhere"),
        ({"algorithm": "cem:CrossEntropy", "elite": 2}, "agent.elite: should be less than 1"),
        ({"network": {"encoder": "cem:Settings"}}, "agent.network.encoder: cem:Settings is not"),
    ],
)
def test_mistakes_are_named(root, agent, message):
    with pytest.raises(ParamsError, match=message):
        check_params(only({"x": experiment("CartPole-v1", agent=agent)}), root)


def test_an_encoder_serves_dqn_and_can_be_frozen(lab, root):
    sys.path.append(str(root))
    network = {"encoder": "cem:Waves", "encoder_kwargs": {"features": 4}}
    both = dict.fromkeys("ab", experiment("toys:Choice-v0", agent={"network": network}))
    arms = {"frozen": {"copy_through": "encoder", "lr_scale": 0}}
    study = lab.study(params(both, arms, transfer=("a", "b")))
    first, second = (study.train(run).policy(run).network for run in ("a", "a-b-frozen"))
    assert first.encoder.inner.mix.weight.equal(second.encoder.inner.mix.weight)
    assert study.evaluate("a-b-frozen")["return_mean"] == 1

    with pytest.raises(ParamsError, match="cannot build the network: TypeError"):
        lab.single("toys:Choice-v0", agent={"network": {"encoder": "cem:Waves"}})


@pytest.mark.parametrize("encoder", ["os:system", "torch.jit:CompilationUnit", "torch.nn:Identity"])
def test_a_policy_file_cannot_call_whatever_is_imported(lab, tmp_path, encoder):
    state = read_state(lab.single("toys:Choice-v0", 100).train().weights(), "policy", 1)
    state["about"]["agent"]["network"]["encoder"] = encoder
    write_state(tmp_path / "forged.safetensors", "policy", 1, state)
    with pytest.raises(RlpipeError, match=r"is not a subclass|is one of PyTorch"):
        load_policy(tmp_path / "forged.safetensors")
