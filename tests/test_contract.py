"""What every algorithm in the registry must do."""

import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness import Listener, same_tensors, update
from rlpipe.algorithms.registry import ALGORITHMS, params_class, parse_agent
from rlpipe.envs.factory import make_envs
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.stream import EnvStream
from rlpipe.errors import Interrupted
from rlpipe.files import read_json
from rlpipe.params import deep_merge
from rlpipe.policy import load_policy
from rlpipe.replay.buffer import Replay
from rlpipe.stages.train import build_module

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHMS)

ATARI = {"count": 2, "atari": {"size": 42}, "max_episode_steps": 70}  # With sticky actions.
TASKS = {
    "discrete": {
        "tiny": {"id": "toys:Choice-v0"},
        "tiny images": {"id": "toys:Side-v0"},
        "long": {"id": "CartPole-v1"},
        "long images": {"id": "ALE/Pong-v5", **ATARI},
    },
    "continuous": {
        "tiny": {"id": "toys:AimingChoice-v0"},
        "tiny images": {"id": "toys:AimingSide-v0"},
        "long": {"id": "Pendulum-v1", "max_episode_steps": 70},
        "long images": {"id": "toys:AimingSide-v0", "stack": 2},
    },
}
SOLVED = {"discrete": 1, "continuous": 0.95}  # The tiny tasks pay at most 1.
# Settings that bring state, or a code path, of their own.
OPTIONS = {
    "dqn": {"target_every": 90, "epsilon_steps": 100},
    "ddpg": {"twin_critics": True, "target_noise": 0.2, "actor_every_updates": 3},
    "naf": {"noise": {"kind": "ou"}, "network": {"norm": "batch"}},
    "d4pg": {"tau": 1, "target_every_updates": 7, "noise": {"kind": "ou"}},
}


def study_of(lab, algorithm, task, steps=800, seed=0, options=False, **sections):
    env = TASKS[params_class(algorithm).action_kinds[0]][task]
    agent = {"algorithm": algorithm}
    if options:
        agent |= OPTIONS.get(algorithm, {}) | {"prioritized": {"alpha": 0.6}}
    return lab.single(env["id"], steps, seed, **deep_merge({"env": env, "agent": agent}, sections))


@pytest.mark.parametrize("task", ["tiny", "tiny images"])
def test_learns_a_task_with_a_known_answer(lab, algorithm, task):
    study = study_of(lab, algorithm, task, 1200).train()
    assert study.probes["x"].random_score["return_mean"] < 0.8
    assert study.evaluate()["return_mean"] >= SOLVED[params_class(algorithm).action_kinds[0]]


def test_a_seed_decides_the_weights(lab, algorithm):
    first, again, other = (
        study_of(lab, algorithm, "long", 400, seed).train().weights() for seed in (3, 3, 4)
    )
    assert first.read_bytes() == again.read_bytes()
    assert not same_tensors(first, other)


def test_spare_cores_change_no_weight(lab, monkeypatch, algorithm):
    weights, agent = set(), {"updates_per_step": 0.75}
    for cores in (1, 4):
        monkeypatch.setattr("rlpipe.stages.train.usable_cores", lambda cores=cores: cores)
        study = study_of(lab, algorithm, "long images", 200, options=True, agent=agent)
        weights.add(study.train().weights().read_bytes())
    assert len(weights) == 1


@pytest.mark.parametrize(("task", "options"), [("long", 0), ("long", 1), ("long images", 1)])
def test_resumes_bit_identically(lab, monkeypatch, algorithm, task, options):
    for envs in ("atari.AtariEnvs", "python.PythonEnvs"):
        monkeypatch.setattr(f"rlpipe.envs.{envs}.reseed_after", 100)
    agent = {"replay_capacity": 300, "updates_per_step": 0.125}
    train = {"log_every": 64, "validation": {"every": 400, "episodes": 1}}
    whole, broken = (
        study_of(lab, algorithm, task, options=options, agent=agent, train=train) for _ in range(2)
    )
    whole.train()
    for stop in (150, 610):
        with pytest.raises(Interrupted):
            broken.train(monitor=Listener(stop))
    broken.train()
    assert broken.weights().read_bytes() == whole.weights().read_bytes()
    for table in ("curve", "validation", "progress"):
        assert broken.table(table) == whole.table(table) != []
    resumes = read_json(broken.outputs("train") / "run.json")["resumes"]
    assert [x["exact"] for x in resumes] == [True, True]


def test_acts_the_same_after_saving_and_loading(lab, tmp_path, algorithm):
    policy = study_of(lab, algorithm, "tiny images").train().policy()
    policy.save(tmp_path / "copy.safetensors")
    observations = policy.make_env(64, seed=0).reset()[0]
    actions = policy.act(observations)
    assert len(np.unique(actions)) > 1
    np.testing.assert_array_equal(
        load_policy(tmp_path / "copy.safetensors").act(observations), actions
    )


class OnlyOnDevice(TorchDispatchMode):
    """Fails on any operation that touches a host tensor. Reading a meta tensor fails by itself."""

    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if torch.is_tensor(x)]
        assert all(x.is_meta or x.dim() == 0 for x in tensors), f"{func} uses a host tensor"
        self.operations += 1
        return result


@pytest.mark.parametrize("task", ["tiny", "tiny images"])
def test_an_update_stays_on_the_device(lab, monkeypatch, algorithm, task):
    # Fused optimisers have meta kernels, but check the device against a list.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
    study = study_of(
        lab, algorithm, task, options=True, env={"stack": 2}, train={"precision": "bf16"}
    )
    spec = study.spec("train")
    agent = parse_agent(spec.agent)
    module = build_module(spec, study.warm_up(), None, torch.device("meta"))
    replay = Replay(spec.spaces, 4, 100, "meta")
    stream = EnvStream(make_envs(spec.env, 4), 0, Purpose.TRAIN)
    stream.start()
    replay.begin(stream.observations)
    for _ in range(40):
        stream.send(stream.envs.action_space.sample())
        replay.add(stream.receive()[0])
    with OnlyOnDevice() as mode:
        for step in (0, 10**6):
            starts = replay.draw(8, agent.n_step, torch.Generator())
            metrics = update(module, replay.gather(starts, agent.n_step, agent.gamma, True), step)
    assert mode.operations > 100
    assert metrics["loss"].is_meta


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("task", ["tiny", "tiny images"])
def test_learns_and_resumes_on_cuda(lab, algorithm, task):
    whole, broken = (
        study_of(lab, algorithm, task, 1200, train={"device": "auto"}) for _ in range(2)
    )
    assert (
        whole.train().evaluate()["return_mean"] >= SOLVED[params_class(algorithm).action_kinds[0]]
    )
    record = read_json(whole.outputs("train") / "run.json")
    assert record["platform"]["device"] == record["replay_device"] == "cuda"
    with pytest.raises(Interrupted):
        broken.train(monitor=Listener(500))
    assert same_tensors(broken.train().weights(), whole.weights())
