import math

import numpy as np
import pytest
import torch

from harness import update
from rlpipe.algorithms.registry import build_network, module_class, parse_agent
from rlpipe.envs.params import Spaces
from rlpipe.errors import ParamsError
from rlpipe.losses.categorical import project
from rlpipe.losses.quadratic import quadratic_advantage
from rlpipe.replay.buffer import Batch

SPACES = Spaces(
    shape=(3,),
    image=False,
    stack=1,
    action_kind="continuous",
    action_count=3,
    action_shape=(3, 1),
    action_low=(2, -30, 7),
    action_high=(6, -10, 7),
)
PAIRS = {
    "ddpg": [("target_actor", "network"), ("target_critics", "critics")],
    "naf": [("target_value", "value")],
    "d4pg": [("target_actor", "network"), ("target_critic", "critic")],
}


def make(algorithm, precision=torch.float32, **settings):
    torch.manual_seed(0)
    params = parse_agent({"algorithm": algorithm, **settings})
    network = build_network(params, SPACES)
    network.input.precision = precision
    return module_class(algorithm)(params, SPACES, network, {})


def batch_for(module):
    states, later = torch.randn(2, 16, 3) + 1
    actions = module.network.to_env(torch.rand(16, 3) * 2 - 1)
    return Batch(states, actions, torch.randn(16), torch.full((16,), 0.5), later)


def snapshot(network):
    return {key: x.clone() for key, x in network.state_dict().items() if x.is_floating_point()}


def test_the_advantage_in_two_and_three_dimensions_by_hand():
    # L = [[2, 0], [3, 1]], so P = [[4, 6], [6, 10]]; the transposed form would give -14.5.
    entries = torch.tensor([[math.log(2), 0, 3]])
    assert quadratic_advantage(torch.tensor([[1.0, 2]]), entries) == pytest.approx(-34)
    # L = [[1, 0, 0], [2, 1, 0], [3, 4, 1]], and L^T (1, 0, -1) = (-2, -4, -1).
    entries = torch.tensor([[0.0, 0, 0, 2, 3, 4]])
    assert quadratic_advantage(torch.tensor([[1.0, 0, -1]]), entries) == -10.5
    assert quadratic_advantage(torch.tensor([[3.0]]), torch.zeros(1, 1)) == -4.5


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ([-1, 0, 4], [0.2, 0.3, 0.5]),  # Exactly on the atoms.
        ([-0.5, 1, 3], [0.1, 0.1 + 0.225 + 0.125, 0.075 + 0.375]),
        ([-9, 0, 99], [0.2, 0.3, 0.5]),
        ([2, 2, 2], [0, 0.5, 0.5]),  # After a terminal state.
    ],
)
def test_the_projection_by_hand(positions, expected):
    probabilities, atoms = torch.tensor([[0.2, 0.3, 0.5]]), torch.tensor([-1.0, 0, 4])
    result = project(torch.tensor([positions]).float(), probabilities, atoms)
    assert result[0].tolist() == pytest.approx(expected)


def test_actions_span_the_environments_bounds():
    actor = make("ddpg").network
    unit = torch.tensor([[-1.0, -1, -1], [0, 0, 0], [1, 1, 1], [5, -5, 5]])
    actions = actor.to_env(unit)
    assert actions[..., 0].tolist() == [[2, -30, 7], [4, -20, 7], [6, -10, 7], [6, -30, 7]]
    assert torch.equal(actor.from_env(actions)[:3, :2], unit[:3, :2])
    assert 2e-3 < actor.fc3.weight.abs().max() <= 3e-3


@pytest.mark.parametrize("algorithm", PAIRS)
def test_targets_start_equal_and_follow_with_their_batch_statistics(algorithm):
    module = make(algorithm, tau=0.25, target_every_updates=2, network={"norm": "batch"})
    pairs = [[getattr(module, name) for name in pair] for pair in PAIRS[algorithm]]
    starts = [snapshot(online) for _, online in pairs]
    update(module, batch_for(module), 0)
    for (target, _), start in zip(pairs, starts, strict=True):
        torch.testing.assert_close(snapshot(target), start, rtol=0, atol=0)
    update(module, batch_for(module), 0)
    for (target, online), start in zip(pairs, starts, strict=True):
        now = snapshot(online)
        assert all(not torch.equal(now[key], start[key]) for key in now if "running" in key)
        expected = {key: 0.75 * start[key] + 0.25 * now[key] for key in now}
        torch.testing.assert_close(snapshot(target), expected)


def test_targets_in_bf16_use_the_moved_weights():
    module = make("naf", torch.bfloat16, tau=1, lr=0.05)
    batch = batch_for(module)
    for _ in range(3):
        update(module, batch, 0)
    assert torch.equal(module.target_value(batch.observation), module.value(batch.observation))


def test_acting_with_batch_norm_ignores_the_rest_of_the_batch():
    module = make("ddpg", network={"norm": "batch"}, noise={"sigma": 0})
    states, before = torch.randn(4, 3), snapshot(module.network)
    with torch.no_grad():
        together = module.explore(states, np.ones(4, bool), 0, np.random.default_rng(0))
        np.testing.assert_allclose(together[:1], module.network.act(states[:1]), rtol=1e-6)
    torch.testing.assert_close(snapshot(module.network), before, rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "kept"), [("ou", 0.85), ("gaussian", 0)])
def test_noise_fades_by_theta_and_restarts_with_each_episode(kind, kept):
    module, rng = make("naf", noise={"kind": kind, "sigma": 0.1}), np.random.default_rng(0)
    states, starts = torch.zeros(20_000, 3), np.arange(20_000) % 2 == 0
    with torch.no_grad():
        first, second = (
            module.explore(states, mask, 0, rng)[:, 1, 0] for mask in (starts | True, starts)
        )
    assert first.std() == pytest.approx(0.1 * 10, rel=0.03)
    assert np.polyfit(first[~starts], second[~starts], 1)[0] == pytest.approx(kept, abs=0.04)
    assert np.polyfit(first[starts], second[starts], 1)[0] == pytest.approx(0, abs=0.04)


def test_td3_bootstraps_from_the_lower_critic_and_delays_the_actor():
    module = make("ddpg", twin_critics=True, actor_every_updates=2)
    for critic, value in zip(module.target_critics, (8, 6), strict=True):
        critic.fc3.weight.zero_()
        critic.fc3.bias.fill_(value)
    batch = batch_for(module)
    torch.testing.assert_close(module.targets(batch), batch.reward + 3)
    moved = []
    for _ in range(4):
        before = module.network.fc1.weight.clone()
        update(module, batch, 0)
        moved.append(not torch.equal(module.network.fc1.weight, before))
    assert moved == [True, False, True, False]


def test_target_smoothing_is_clipped_and_fresh_at_each_update():
    module = make("ddpg", target_noise=1, target_noise_clip=0.3)
    first = module._smoothed(torch.full((500, 3), 0.9))
    assert (first.min(), first.max()) == pytest.approx((0.6, 1))
    assert not torch.equal(module._smoothed(torch.full((500, 3), 0.9)), first)


@pytest.mark.parametrize(
    ("env_id", "algorithm", "message"),
    [
        ("Pendulum-v1", "dqn", "Algorithms that fit: ddpg, naf, d4pg, a3c, ppo, sac"),
        ("CartPole-v1", "naf", "Algorithms that fit: dqn, a3c, ppo"),
        ("toys:Unbounded-v0", "ddpg", "are unbounded. Algorithms that fit: none. With finite"),
    ],
)
def test_a_misfit_is_refused_with_the_algorithms_that_fit(lab, env_id, algorithm, message):
    with pytest.raises(ParamsError, match=message):
        lab.single(env_id, agent={"algorithm": algorithm})
