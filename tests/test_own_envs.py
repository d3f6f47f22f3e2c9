"""Users' own environments: their mistakes, their `info`, and stepping them in processes."""

import sys

import pytest

from harness import same_tensors
from rlpipe.envs.factory import useful_processes
from rlpipe.envs.params import EnvParams
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_csv
from study import Listener

MODULE = """\
import gymnasium as gym
import numpy as np

class Shop(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.day += 1
        info = {"sales": self.day, "name": "shop"}
        return np.ones(1, np.float32), 1.0, self.day == 3, False, info

class Shifted(gym.ObservationWrapper):
    seen = 0

    def observation(self, observation):
        self.seen += 1
        return observation + 1

gym.register("Shop-v0", Shop)
"""


@pytest.fixture
def shop(lab, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def study(old="", new="", **sections):
        assert old in MODULE
        (tmp_path / "shop.py").write_text(MODULE.replace(old, new, 1))
        return lab.single("shop:Shop-v0", 100, **{"env": {"wrappers": ["shop:Shifted"]}} | sections)

    yield study
    sys.modules.pop("shop", None)


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("numpy as np", "nunpy as np", "No module named 'nunpy'", 2),
        ("class Shop(gym.Env):", "class Shop(gym.Env)", "expected ':'", 4),
        ("*, seed=None, options=None", "", "unexpected keyword argument 'seed'", 8),
        ("np.float32), {}", "np.float32)", r"should return \(observation, info\)", 8),
        ("False, info", "info", "step should return", 13),
        ("1.0, self", "[1.0], self", "should be scalars", 13),
        ("np.ones(1, np.float32), 1.0", "np.ones(2, np.float32), 1.0", r"shape \(2,\)", 13),
        ("np.float32), {}", "np.float32) * 99, {}", "not within the observation space", 8),
        ("self.day += 1", "self.day += self.rate", "no attribute 'rate'", 14),
        ("    action_space", "    actions", "action.space", 4),
        ("observation + 1", "observation[0]", r"Shifted .* shape \(\)", 21),
        ("observation + 1", "observation / self.seen", "statistics of Shifted would not be", 18),
    ],
)
def test_a_mistake_is_pointed_at(shop, old, new, message, line):
    with pytest.raises(RlpipeError, match=message) as caught:
        shop(old, new)
    assert f"shop.py, line {line}" in str(caught.value).replace('"', "")


def test_a_noisy_wrapper_is_only_a_warning(shop):
    study = shop("observation + 1", "observation + np.float32(np.random.rand())")
    assert any("not be repeatable" in text for text in study.probes["x"].warnings)


@pytest.mark.parametrize(
    ("how", "value"), [("sum", 6), ("mean", 2), ("last", 3), ("min", 1), ("max", 3)]
)
def test_info_becomes_a_metric(shop, how, value):
    study = shop(evaluate={"info": {"sales": how}}).train()
    assert study.evaluate()["info_sales_mean"] == value
    assert read_csv(study.outputs("evaluate") / "episodes.csv")[0]["info_sales"] == value


@pytest.mark.parametrize(("key", "message"), [("sale", "mean 'sales'"), ("name", "not one number")])
def test_info_that_is_no_metric_is_explained(shop, key, message):
    with pytest.raises(RlpipeError, match=message):
        shop(evaluate={"info": {key: "sum"}}).train().evaluate()


def test_training_validation_and_evaluation_each_play_their_own_env(lab):
    validation, test = ({"env": {"kwargs": {"prize": prize}}} for prize in (2, 3))
    study = lab.single("toys:Choice-v0", train={"validation": validation}, evaluate=test).train()
    assert max(row["return"] for row in study.table("curve")) == 1
    assert (study.table("validation")[-1]["return"], study.evaluate()["return_mean"]) == (2, 3)
    with pytest.raises(RlpipeError, match=r"train.validation.env does not fit the policy: shape"):
        lab.single("toys:Choice-v0", train={"validation": {"env": {"stack": 2}}}).train()


def test_a_misspelt_test_file_is_found_before_training(lab):
    env, test = ({"kwargs": {"table": name}} for name in ("toys.py", "tosy.py"))
    with pytest.raises(RlpipeError, match=r"evaluate.env.kwargs.table: 'tosy.py' does not exist"):
        lab.single("toys:Choice-v0", env=env, evaluate={"env": test})


def test_info_crosses_from_a_process(shop, monkeypatch):
    study = shop(
        '"shop"}', "lambda: 0}", evaluate={"info": {"sales": "sum"}, "episodes": 1}
    ).train()
    monkeypatch.setenv("RLPIPE_ENV_PROCESSES", "1")
    assert study.evaluate()["info_sales_mean"] == 6


def test_only_slow_environments_get_processes(monkeypatch):
    env = EnvParams(id="toys:Steered-v0")
    assert useful_processes(EnvParams(id="toys:Counter-v0"), 10**6) == 0
    monkeypatch.setenv("TOYS_PAUSE", "0.005")
    assert useful_processes(env, 100) == 0 and useful_processes(env, 10**5) >= 16


def test_processes_change_no_result_even_across_a_resume(lab, monkeypatch):
    def study():
        return lab.single("toys:Steered-v0", 3000, train={"validation": {"episodes": 1}})

    plain, pooled = study().train(), study()
    pooled.warm_up()
    monkeypatch.setenv("RLPIPE_ENV_PROCESSES", "2")
    with pytest.raises(Interrupted):
        pooled.train(monitor=Listener(2600))
    assert same_tensors(plain.weights(), pooled.train().weights())
    assert plain.table("curve") == pooled.table("curve")
    crashing = study()
    monkeypatch.setenv("TOYS_CRASH", "30")
    with pytest.raises(RlpipeError, match=r"(?s)process \d failed.*toys.py.*fell over"):
        crashing.warm_up()
