"""ONNX files and registered models give the policy's actions."""

import json

import mlflow.pyfunc
import numpy as np
import onnxruntime
import pytest

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.envs.observations import encode, pick
from rlpipe.envs.python import make_wrapped
from rlpipe.errors import RlpipeError
from rlpipe.export import export_onnx
from rlpipe_flows.tracking.registry import save_model

pytestmark = pytest.mark.xdist_group("export")  # The exporter takes seconds to start.

POLE, PENDULUM, SIDE = ({"id": x} for x in ("CartPole-v1", "Pendulum-v1", "toys:Side-v0"))
CASES = {
    "dqn": (SIDE | {"stack": 2}, {"distributional": True, "lr": 3e-3, "updates_per_step": 0.25}),
    "bc": (SIDE, {"batch_size": 8, "network": {"norm": "batch"}}),
    "a3c": (POLE, {"synchronous": True, "rollout_steps": 4, "lstm": 8}),
    "ppo": (PENDULUM, {"rollout_steps": 8}),
    "ddpg": (PENDULUM, {}),
    "sac": (PENDULUM, {}),
    "naf": (PENDULUM, {}),
    "d4pg": (PENDULUM, {}),
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_thousand_observations_get_the_policys_actions(lab, tmp_path, algorithm):
    env, agent = CASES[algorithm]
    agent = agent | {"algorithm": algorithm}
    agent |= {"dataset": lab.demonstrations(env)} if algorithm == "bc" else {}
    study = lab.single(env["id"], 300, env=env, agent=agent, train={"validation": {"episodes": 0}})
    policy = study.train().policy()
    export_onnx(policy, tmp_path / "x.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "x.onnx")
    save_model(study.weights(), study.spec("train").spaces.model_dump(), tmp_path / "model")
    model = mlflow.pyfunc.load_model(tmp_path / "model")

    envs, seen = policy.make_env(20, seed=0), []
    state = {"memory": np.zeros((20, 16), np.float32)} if policy.memory_size else {}
    observations = envs.reset()[0]
    for _ in range(50):
        seen.append(actions := policy.act(observations))
        exported, *memory = session.run(None, {"observation": observations} | state)
        state = dict(zip(state, memory, strict=True))
        np.testing.assert_allclose(exported, actions, rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(model.predict(observations), actions)
        observations = envs.step(envs.action_space.sample())[0]
    assert len(np.unique(seen)) > 1


@pytest.mark.parametrize(("kind", "stack"), [("nested", 2), ("float_picture", 1)])
def test_inputs_go_by_name_as_the_environment_gives_them(lab, tmp_path, kind, stack):
    env = {"kwargs": {"kind": kind, "continuous": True}, "stack": stack}
    env["wrappers"] = [{"name": "ClipReward", "kwargs": {"max_reward": 1}}]
    policy = lab.single("toys:Sights-v0", 60, env=env, agent={"algorithm": "ddpg"}).train().policy()
    lines = export_onnx(policy, tmp_path / "x.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "x.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["rlpipe"])
    assert about["caller_must"][0] == "Apply the wrapper ClipReward(max_reward=1)."
    assert (
        about["caller_must"][0] in lines
        and b"site-packages" not in (tmp_path / "x.onnx").read_bytes()
    )

    names = [x.name for x in session.get_inputs()]
    assert kind != "nested" or names == ["b.1", "a", "b.0", "b.2", "history"]
    parts, frames = policy.spaces.parts, []
    state = {"history": np.zeros((1, policy.spaces.shape[0] // 2), np.float32)} if stack > 1 else {}
    for shown in make_wrapped(policy.env).unwrapped.shown:
        inputs = {name: pick(x, shown)[None] for name, x in zip(names, parts, strict=False)}
        if "b.2" in inputs:  # Too small to be a picture.
            inputs["b.2"] = inputs["b.2"].astype(np.float32)
        action, *history = session.run(None, inputs | state)
        state = dict(zip(state, history, strict=True))
        frames.append(encode(parts, shown))
        stacked = np.concatenate([0 * frames[0], *frames][-stack:])
        np.testing.assert_allclose(action, policy.act(stacked[None]), rtol=1e-4, atol=1e-6)


def test_a_network_that_fixes_its_batch_size_is_refused(lab, tmp_path):
    policy = lab.single("toys:Choice-v0", 60).train().policy()
    policy.network.to_env = lambda actions: actions.view(len(actions))
    with pytest.raises(RlpipeError, match=r"x\.shape\[0\]"):
        export_onnx(policy, tmp_path / "x.onnx")
    assert not (tmp_path / "x.onnx").exists()
