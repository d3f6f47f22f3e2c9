"""What every algorithm in the registry must do."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness import same_course, same_tensors, update
from rlpipe.algorithms.params import OfflineParams, OnPolicyParams
from rlpipe.algorithms.registry import ALGORITHMS, params_class, parse_agent
from rlpipe.demonstrations.dataset import Demonstrations
from rlpipe.envs.factory import make_envs
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.stream import EnvStream
from rlpipe.errors import Interrupted
from rlpipe.files import read_json
from rlpipe.params import deep_merge
from rlpipe.policy import load_policy
from rlpipe.replay.buffer import Replay
from rlpipe.replay.rollout import Cuts, Rollout
from rlpipe.stages.train import build_module
from study import Listener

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
# What the short runs here need. Asynchronous A3C repeats nothing, and has test_workers.py.
BRIEF = {
    "a3c": {"synchronous": True, "rollout_steps": 2, "lr": 1e-2},
    "ppo": {"rollout_steps": 16, "lr": 3e-3},
    "bc": {"batch_size": 8, "lr": 3e-3},
    "d4pg": {"network": {"hidden": [64, 64]}},  # One narrow layer is slow to fit 101 atoms.
}
# Settings that bring state, or a code path, of their own.
RANKED = {"prioritized": {"alpha": 0.6}}
UNRANKED = {"prioritized": {"alpha": 0}}  # One priority rounded otherwise changes every draw.
OPTIONS = {
    "dqn": {
        "target_every": 90,
        "epsilon_steps": 100,
        "epsilon_end": 0.5,
        "epsilon_hold": 50,
        "head_only_steps": 130,
        "distributional": True,
        "consistency_weight": 1,
        "optimizer": "graves",
        "momentum": 0.5,
        "tau": 0.5,
        **RANKED,
    },
    "bc": {"value_weight": 1, "network": {"norm": "batch"}},
    "ddpg": {"twin_critics": True, "target_noise": 0.2, "actor_every_updates": 3, **RANKED},
    "naf": {"noise": {"kind": "ou"}, "network": {"norm": "batch"}, **RANKED},
    "d4pg": {"tau": 1, "target_every_updates": 7, "noise": {"kind": "ou"}},
    "a3c": {"lstm": 8, "optimizer": "rmsprop"},
    "ppo": {"lstm": 8},
    "sac": {"network": {"norm": "batch"}, **RANKED},
}


def study_of(lab, algorithm, task, steps=800, seed=0, options=False, kind=None, **sections):
    """Agent settings in `sections` that the algorithm lacks are left out."""
    model = params_class(algorithm)
    env = TASKS[kind or model.action_kinds[0]][task]
    agent = {"algorithm": algorithm} | BRIEF.get(algorithm, {})
    agent = deep_merge(agent, OPTIONS.get(algorithm, {}) if options else {})
    if issubclass(model, OfflineParams):
        agent["dataset"] = lab.demonstrations(env | sections.get("env", {}))
    agent |= {k: x for k, x in sections.pop("agent", {}).items() if k in model.model_fields}
    return lab.single(env["id"], steps, seed, **deep_merge({"env": env, "agent": agent}, sections))


@pytest.mark.parametrize("task", ["tiny", "tiny images"])
def test_learns_a_task_with_a_known_answer(lab, algorithm, task):
    model = params_class(algorithm)
    for kind in model.action_kinds:
        steps = 3200 if issubclass(model, OnPolicyParams) else 1200
        study = study_of(lab, algorithm, task, steps, kind=kind).train()
        assert study.probes["x"].random_score["return_mean"] < 0.8
        assert study.evaluate()["return_mean"] >= SOLVED[kind]


def test_a_seed_decides_the_weights(lab, algorithm):
    first, again, other = (
        study_of(lab, algorithm, "long", 200, seed).train().weights() for seed in (3, 3, 4)
    )
    assert first.read_bytes() == again.read_bytes()
    assert not same_tensors(first, other)


def test_spare_cores_change_no_weight(lab, monkeypatch, algorithm):
    weights = set()
    sections = {"agent": {"updates_per_step": 0.75}, "train": {"validation": {"episodes": 0}}}
    for cores in (1, 4):
        monkeypatch.setattr("rlpipe.stages.train.usable_cores", lambda cores=cores: cores)
        study = study_of(lab, algorithm, "long images", 200, options=True, **sections)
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
    for stop in (250, 610):
        with pytest.raises(Interrupted):
            broken.train(monitor=Listener(stop))
    broken.train()
    assert broken.weights().read_bytes() == whole.weights().read_bytes()
    for table in ("curve", "validation", "progress"):
        assert broken.table(table) == whole.table(table)
        assert whole.table(table) or (algorithm, table) == ("bc", "curve")
    resumes = read_json(broken.outputs("train") / "run.json")["resumes"]
    assert [x["exact"] for x in resumes] == [True, True]


def test_acts_the_same_after_saving_and_loading(lab, tmp_path, algorithm):
    policy = study_of(lab, algorithm, "tiny images", 400).train().policy()
    policy.save(tmp_path / "copy.safetensors")
    observations = policy.make_env(64, seed=0).reset()[0]
    actions = policy.act(observations)
    assert len(np.unique(actions)) > 1
    np.testing.assert_array_equal(
        load_policy(tmp_path / "copy.safetensors").act(observations), actions
    )


def test_a_traced_update_does_what_the_eager_one_does(lab, monkeypatch, algorithm):
    # test_compiler.py adds Inductor, which takes too long to run for every algorithm.
    graphs = []
    monkeypatch.setattr(
        "torch._inductor.standalone_compile",
        lambda x, *_, **__: graphs.append(x) or without_grad(x),
    )
    eager, traced = (
        study_of(
            lab,
            algorithm,
            "long",
            200,
            options=True,
            agent={"updates_per_step": 0.25, **UNRANKED},
            train={"compile": setting},
        ).train()
        for setting in (False, True)
    )
    assert len(graphs) >= (1 if algorithm == "bc" else 2)  # The others compile acting too.
    same_course(traced, eager)


def without_grad(graph):
    return torch.no_grad()(graph.forward)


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
def test_an_update_stays_on_the_device(lab, algorithm, task):
    study = study_of(
        lab, algorithm, task, options=True, env={"stack": 2}, train={"precision": "bf16"}
    )
    spec = study.spec("train")
    agent = parse_agent(spec.agent)
    module = build_module(spec, study.warm_up(), None, torch.device("meta"))
    draw = rollout_on_device if isinstance(agent, OnPolicyParams) else replay_on_device
    batches = (lesson_on_device if isinstance(agent, OfflineParams) else draw)(module, agent, spec)
    with OnlyOnDevice() as mode:
        for step in (0, 10**6):
            metrics = update(module, batches(), step)
    assert mode.operations > 100
    assert metrics["loss"].is_meta


def rollout_on_device(module, agent, spec):
    with torch.device("meta"):
        kind = torch.uint8 if spec.spaces.image else torch.float32
        frames = torch.empty(agent.rollout_steps + 1, 4, *spec.spaces.shape, dtype=kind)
        memory, place = torch.empty(4, module.network.memory_size), torch.empty(4, dtype=int)
        actions = torch.stack([module.decide(x, memory)[0] for x in frames[1:]]).detach()
        rewards = torch.empty(actions.shape[:2])
    cuts = Cuts(place, place, frames[0], memory)
    rollout = Rollout(frames, actions, rewards, rewards > 0, memory, cuts)
    batch = next(iter(module.batches(rollout, np.random.default_rng(0))))
    return lambda: batch


def lesson_on_device(module, agent, spec):
    data = Demonstrations(agent, spec.env, spec.spaces, np.random.default_rng(0))
    lesson = data.lesson(np.arange(8), torch.device("meta"))
    return lambda: lesson


def replay_on_device(module, agent, spec):
    replay = Replay(spec.spaces, 4, 100, "meta")
    stream = EnvStream(make_envs(spec.env, 4), 0, Purpose.TRAIN)
    stream.start()
    replay.begin(stream.observations)
    for _ in range(40):
        stream.send(stream.envs.action_space.sample())
        replay.add(stream.receive()[0])
    steps = agent.n_step
    return lambda: replay.gather(replay.draw(8, steps, torch.Generator()), steps, agent.gamma, True)


@pytest.mark.cuda
@pytest.mark.parametrize("task", ["tiny", "tiny images"])
@pytest.mark.parametrize("execution", ["eager", "graphs"])
def test_learns_on_cuda(lab, algorithm, task, execution):
    train = {"device": "auto", "cuda_graphs": execution == "graphs"}
    study = study_of(lab, algorithm, task, 3200, train=train).train()
    assert study.evaluate()["return_mean"] >= SOLVED[params_class(algorithm).action_kinds[0]]
    record = read_json(study.outputs("train") / "run.json")
    assert (record["platform"]["device"], record["platform"]["execution"]) == ("cuda", execution)
    assert record["replay_device"] != "cpu"


@pytest.mark.cuda
@pytest.mark.parametrize(("task", "options"), [("long", 0), ("long", 1), ("long images", 1)])
def test_cuda_graphs_match_eager_updates_and_resume_bit_identically(lab, algorithm, task, options):
    def study(agent, **train):
        train["device"] = "cuda"
        return study_of(lab, algorithm, task, 240, 0, options, agent=agent, train=train)

    same_course(*(study(UNRANKED, precision="fp32", cuda_graphs=x).train() for x in (True, False)))
    whole, broken = study({}, cuda_graphs=True).train(), study({}, cuda_graphs=True)
    with pytest.raises(Interrupted):
        broken.train(monitor=Listener(150))
    assert broken.train().weights().read_bytes() == whole.weights().read_bytes()
