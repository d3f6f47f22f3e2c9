import pytest
import torch
from safetensors.torch import load_file

from harness import Listener, experiment, params, same_tensors, update
from rlpipe.errors import Interrupted, ParamsError
from rlpipe.replay.buffer import Batch
from rlpipe.stages.train import build_module

ARMS = {
    "frozen": {"copy_through": "conv3", "lr_scale": 0},
    "slow": {"copy_through": "conv3", "lr_scale": 0.1},
    "full": {"copy_through": "conv3"},
}


def study_of(lab, env_id="toys:Side-v0", arms=ARMS, **target):
    experiments = {"a": experiment(env_id, 400), "b": experiment(env_id, 400, **target)}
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


def test_one_step_moves_each_arms_layers_at_its_rate(lab):
    study, moves = study_of(lab).train("a"), {}
    images = torch.randint(256, (8, 3, 20, 20), dtype=torch.uint8)
    batch = Batch(images, torch.zeros(8).long(), torch.ones(8), torch.zeros(8), images)
    for arm in ARMS:
        spec = study.spec("train", f"a-b-{arm}")
        module = build_module(spec, study.warm_up("b"), study.weights("a"), torch.device("cpu"))
        assert torch.equal(module.target.conv1.weight, study.policy("a").network.conv1.weight)
        update(module, batch, 0)
        moves[arm] = {
            name: (layer.weight - module.target.layers()[name].weight).detach()
            for name, layer in module.network.layers().items()
        }
        assert (module.network.conv1.weight.grad is None) == (arm == "frozen")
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
