"""Observations of every kind, from the space to a trained policy."""

import numpy as np
import pytest
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from safetensors.torch import load_file

from rlpipe.algorithms.registry import ALGORITHMS, params_class
from rlpipe.envs.observations import encode, parts_of
from rlpipe.errors import RlpipeError
from toys import SIGHTS, Sights

REFUSED = {"text": r"observation\['note'\] is a Text", "sequence": "observation is a Sequence"}
KINDS = [kind for kind in SIGHTS if kind not in REFUSED]
PICTURES = {"grey": 1, "channels_first": 3, "float_picture": 2, "cameras": 4, "nested": 3}
BRIEF = {"a3c": {"synchronous": True, "rollout_steps": 4}, "ppo": {"rollout_steps": 4}}


def batched(space, rows):
    return concatenate(space, rows, create_empty_array(space, len(rows)))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_learnt(lab, kind):
    agent = {"updates_per_step": 0.25, "lr": 3e-3}
    study = lab.single("toys:Sights-v0", 300, env={"kwargs": {"kind": kind}}, agent=agent).train()
    assert study.evaluate()["return_mean"] == 1
    policy = study.policy()
    channels = policy.network.conv1.in_channels if "conv1" in policy.network.layers() else None
    assert channels == PICTURES.get(kind)
    if policy.spaces.parts:
        assert policy.act(batched(SIGHTS[kind], Sights(kind).shown)).tolist() == [0, 1]


# Every kind reaches an algorithm as one of these forms, or as the contract's vectors and images.
@pytest.mark.parametrize("kind", ["float64", "nested"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_takes_them(lab, algorithm, kind):
    continuous = "discrete" not in params_class(algorithm).action_kinds
    env = {"id": "toys:Sights-v0", "kwargs": {"kind": kind, "continuous": continuous}, "stack": 2}
    agent = {"algorithm": algorithm} | BRIEF.get(algorithm, {})
    if algorithm == "bc":
        agent |= {"dataset": lab.demonstrations(env), "batch_size": 8}
    study = lab.single(env["id"], 120, env=env, agent=agent, train={"checkpoint_every": 60}).train()
    earlier = next((study.outputs("train") / "extras" / "checkpoints").iterdir())
    first = "conv1.weight" if kind == "nested" else "fc1.weight"
    before, after = (load_file(x)[first] for x in (earlier, study.weights()))
    assert not torch.equal(before, after) and study.evaluate()["episodes"] == 30


def test_a_nested_observation_is_laid_out_pictures_first():
    parts, shown = parts_of(SIGHTS["nested"]), Sights("nested").shown
    one, (choice, picture, small) = shown[0]["a"], shown[0]["b"]
    expected = [picture.transpose(2, 0, 1), one, np.eye(2)[choice], small]
    frames = encode(parts, batched(SIGHTS["nested"], shown), (2,))
    np.testing.assert_array_equal(frames[0], np.concatenate([x.ravel() for x in expected]))
    np.testing.assert_array_equal(frames[1], encode(parts, shown[1]))
    for wrong, message in (
        ({"b": shown[0]["b"]}, r"\['a'\] is missing"),
        (shown[0] | {"a": np.zeros(3)}, r"has shape \(3,\), and not \(2,\)"),
        (shown[0] | {"b": (2, picture, small)}, r"\['b'\]\[0\] is outside 0 to 1"),
    ):
        with pytest.raises(ValueError, match=message):
            encode(parts, wrong)


@pytest.mark.parametrize("kind", REFUSED)
def test_the_rest_are_refused_by_name(lab, kind):
    with pytest.raises(RlpipeError, match=REFUSED[kind]):
        lab.single("toys:Sights-v0", env={"kwargs": {"kind": kind}})
