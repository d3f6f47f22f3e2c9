import pytest
import torch
from safetensors.torch import load_file

from harness import experiment, params, same_tensors, update
from rlpipe.errors import Interrupted, ParamsError
from rlpipe.layout import list_checkpoints
from rlpipe.replay.buffer import Batch
from rlpipe.stages.train import build_module
from rlpipe.tensorfile import read_state
from study import Listener

ARMS = {
    "frozen": {"copy_through": "conv3", "lr_scale": 0},
    "slow": {"copy_through": "conv3", "lr_scale": 0.1},
    "full": {"copy_through": "conv3"},
}


def study_of(lab, env_id="toys:Side-v0", arms=ARMS, source=None, **target):
    experiments = {
        "a": experiment(env_id, 400, **source or {}),
        "b": experiment(env_id, 400, **target),
    }
    return lab.study(params(experiments, arms, transfer=("a", "b")))


def test_frozen_layers_end_byte_identical_even_after_resuming(lab):
    target = {"env": {"variant": "mirrored"}, "agent": {"updates_per_step": 0.5, "lr": 2e-3}}
    whole, broken = (study_of(lab, **target).train("a") for _ in range(2))
    whole.train("a-b-frozen")
    with pytest.raises(Interrupted):
        broken.train("a-b-frozen", Listener(250))
    assert same_tensors(
        broken.train("a-b-frozen").weights("a-b-frozen"), whole.weights("a-b-frozen")
    )
    source, result = load_file(whole.weights("a")), load_file(whole.weights("a-b-frozen"))
    kept = {key for key in source if source[key].numpy().tobytes() == result[key].numpy().tobytes()}
    convolutions = {f"conv{n}.{part}" for n in (1, 2, 3) for part in ("weight", "bias")}
    assert kept - {"input.scale"} == convolutions
    assert whole.evaluate("a-b-frozen")["return_mean"] == 1


@pytest.mark.parametrize("optimizer", ["adamw", "rmspropw"])
def test_frozen_layers_keep_their_statistics_under_weight_decay_and_soft_targets(lab, optimizer):
    agent = {"network": {"norm": "batch"}, "optimizer": optimizer, "weight_decay": 1e-3, "tau": 0.1}
    target = {"env": {"variant": "inverted"}, "agent": agent, "train": {"keep_replay": True}}
    study = study_of(lab, source={"agent": agent}, **target).train("a").train("a-b-frozen")
    source = load_file(study.weights("a"))
    last = list_checkpoints(study.checkpoints("a-b-frozen"))[-1]
    module = read_state(last, "checkpoint", 1)["module"]
    assert "conv1.bias" not in source and source["conv2.norm.running_mean"].any()
    for network in ("network", "target"):
        kept = {key for key, x in source.items() if torch.equal(x, module[f"{network}.{key}"])}
        assert {x for x in kept if x.startswith(("conv", "fc1.w"))} == {
            x for x in source if x.startswith("conv")
        }


def started(study, run):
    spec = study.spec("train", run)
    return build_module(spec, study.warm_up("b"), study.weights("a"), torch.device("cpu"))


@pytest.mark.parametrize("agent", [{}, {"optimizer": "adamw", "weight_decay": 1e-3}])
def test_one_step_moves_each_arms_layers_at_its_rate(lab, agent):
    study, moves = study_of(lab, agent=agent).train("a"), {}
    images = torch.randint(256, (8, 3, 20, 20), dtype=torch.uint8)
    batch = Batch(images, torch.zeros(8).long(), torch.ones(8), torch.zeros(8), images)
    for arm in ARMS:
        module = started(study, f"a-b-{arm}")
        assert torch.equal(module.target.conv1.weight, study.policy("a").network.conv1.weight)
        update(module, batch, 0)
        moves[arm] = {
            name: (layer.weight - module.target.layers()[name].weight).detach()
            for name, layer in module.network.layers().items()
        }
        assert (module.network.conv1.weight.grad is None) == (arm == "frozen")
        features = module.network.conv1(module.network.input(images))
        assert features.requires_grad == (arm != "frozen")
    assert moves["full"]["conv2"].abs().max() > 1e-4
    torch.testing.assert_close(
        moves["slow"]["conv2"], 0.1 * moves["full"]["conv2"], atol=1e-7, rtol=0
    )
    assert torch.equal(moves["slow"]["fc1"], moves["full"]["fc1"])


def test_copied_dense_layers_keep_the_sources_units(lab):
    arms = {"frozen": {"copy_through": "fc1", "lr_scale": 0}}
    study = study_of(lab, "CartPole-v1", arms, warmup={"steps": 60}).train("a").train("a-b-frozen")
    source, result = (study.policy(run).network for run in ("a", "a-b-frozen"))
    observations = torch.randn(5, 4)
    assert torch.equal(
        result.fc1(result.input(observations)), source.fc1(source.input(observations))
    )


def test_layers_that_do_not_fit_are_refused_with_both_shapes(lab):
    with pytest.raises(ParamsError, match=r"conv1 does not fit.*\(16, 3, 4, 4\).*\(16, 6, 4, 4\)"):
        study_of(lab, env={"stack": 2})
    with pytest.raises(ParamsError, match="the target has no conv3"):
        study_of(lab, "CartPole-v1")


DEEPER = {"agent": {"network": {"hidden": [32, 3]}}}


@pytest.mark.parametrize(
    ("arm", "source", "target", "message"),
    [
        ({"copy_through": "all"}, {}, {"agent": {"dueling": False}}, r"fc2 .*\(3, 32\).*\(2, 32\)"),
        (
            {"copy_through": "fc1"},
            {"agent": {"network": {"norm": "none"}}},
            {},
            "fc1 .*norm.weight",
        ),
        (
            {"copy_through": "fc1"},
            {},
            {"agent": {"network": {"encoder": "mlp"}}},
            "fc1 does not fit",
        ),
        ({"copy_through": "fc3"}, {}, DEEPER, "the source has no fc3"),
        ({"copy_through": "fc1", "head_scale": 0.01}, {}, {}, "head_scale needs the output layer"),
        ({"copy_through": "fc1", "agent": {"epsilon": 0}}, {}, {}, "arms.x.agent.epsilon: unknown"),
        ({"copy_through": "fc1", "agent": {"network": {}}}, {}, {}, "cannot change network"),
        ({"copy_through": "fc1", "agent": {"n_step": 99}}, {}, {}, "arms.x, from a to b: warmup"),
    ],
)
def test_an_arm_that_cannot_work_is_refused(lab, arm, source, target, message):
    with pytest.raises(ParamsError, match=message):
        study_of(lab, arms={"x": arm}, source=source, **target)


def test_a_rescaled_head_keeps_the_sources_choices_and_an_arm_can_explore_less(lab):
    arm = {"copy_through": "all", "head_scale": 0.01, "agent": {"epsilon_start": "1e-1"}}
    study = study_of(lab, arms={"x": arm}, train={"precision": "fp32"}).train("a")
    module, images = started(study, "a-b-x"), torch.randint(256, (8, 3, 20, 20), dtype=torch.uint8)
    for network in (module.network, module.target):
        torch.testing.assert_close(network(images), 0.01 * study.policy("a").network(images))
    assert module.epsilon(0) == 0.1
    assert study.spec("train", "b").agent["epsilon_start"] == 1


@pytest.mark.parametrize("normalize", [True, False])
def test_copied_convolutions_see_pixels_as_the_sources_did(lab, normalize):
    source, target = ({"network": {"normalize": x}} for x in (normalize, not normalize))
    study = study_of(lab, source={"agent": source}, agent=target, env={"variant": "inverted"})
    theirs, ours = (
        study.train("a").policy("a").network.input,
        started(study, "a-b-full").network.input,
    )
    assert ours.scale == theirs.scale == (1 / 32 if normalize else 1 / 255)
    # The mean frames are near 58 and, inverted, 197.
    assert -32 * ours.offset.mean().item() == pytest.approx(197 * normalize, abs=3)


def test_crosses_games_with_other_actions_and_algorithms(lab):
    atari = {"count": 2, "atari": {"size": 42}, "max_episode_steps": 30}
    a3c = {"algorithm": "a3c", "synchronous": True, "lstm": 8}
    experiments = {
        "a": experiment("ALE/Pong-v5", 200, env=atari),
        "b": experiment("ALE/Breakout-v5", 200, env=atari, agent=a3c),
    }
    arms = {"x": {"copy_through": "fc1", "lr_scale": 0}}
    study = lab.study(params(experiments, arms, transfer=("a", "b"))).train("a").train("a-b-x")
    source, result = study.policy("a"), study.policy("a-b-x")
    assert (source.spaces.action_count, result.spaces.action_count) == (6, 4)
    assert torch.equal(source.network.conv3.weight, result.network.conv3.weight)
    assert 0 < (source.network.fc1.weight - result.network.fc1.weight).abs().max() < 0.01
