import copy

import numpy as np
import pytest
import torch

from harness import update
from rlpipe.algorithms.dqn.exploration import Explorer
from rlpipe.algorithms.dqn.module import DQN
from rlpipe.algorithms.dqn.network import QHead, QNetwork
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.envs.params import Spaces
from rlpipe.errors import ParamsError
from rlpipe.losses.td import squash, unsquash
from rlpipe.replay.buffer import Batch

SPACES = Spaces(shape=(2,), image=False, stack=1, action_kind="discrete", action_count=2)
STATE, NEXT_STATE = torch.eye(2).split(1)


def tabular(online, target, **settings):
    """A DQN whose networks are the given tables of [state][action]."""
    network = {"hidden": [2], "norm": "none"}
    params = DQNParams(algorithm="dqn", dueling=False, network=network, **settings)
    module = DQN(params, SPACES, QNetwork(params, SPACES), {})
    with torch.no_grad():
        for net, table in ((module.network, online), (module.target, target)):
            net.fc1.weight.copy_(torch.eye(2))
            net.fc2.weight.copy_(torch.tensor(table).T)
            net.fc1.bias.zero_()
            net.fc2.bias.zero_()
    return module


def transition():
    return Batch(STATE, torch.tensor([0]), torch.tensor([1.0]), torch.tensor([0.5]), NEXT_STATE)


@pytest.mark.parametrize(
    ("double", "threshold", "loss"),
    [(True, 10, 0.5 * 2**2), (False, 10, 0.5 * 4**2), (False, 1, 4 - 0.5)],
)
def test_the_loss_of_the_action_taken_by_hand(double, threshold, loss):
    # Q is 1. The target is 1 + 0.5 * 4 with the online network's choice, else 1 + 0.5 * 8.
    module = tabular([[1, 9], [3, 2]], [[0, 0], [4, 8]], double=double, huber_threshold=threshold)
    assert update(module, transition(), 0)["loss"] == loss


@pytest.mark.parametrize(("other", "lowered"), [(0, 0), (1.5, 0.25), (9, 0.5)])
def test_advantage_learning_by_hand(other, lowered):
    # Q is 1, and the plain target 3. A lag counts up to 1.
    module = tabular([[1, other], [3, 2]], [[0, 0], [4, 8]], action_gap=0.5)
    assert update(module, transition(), 0)["errors"] == 1 - (3 - lowered)


def test_the_transformed_operator_by_hand():
    # h(8) = 2.08 stands for 8, so the target is h(1 + 0.25 * 8) = 1.03.
    module = tabular([[0, 0]] * 2, [[0, 0], [2.08, 0]], double=False, transformed_bellman=True)
    batch = transition()._replace(discount=torch.tensor([0.25]))
    assert update(module, batch, 0)["errors"].item() == pytest.approx(-1.03)


def test_unsquash_undoes_squash_at_every_scale():
    sizes = torch.logspace(-8, 8, 400)
    returns = torch.cat([-sizes, torch.zeros(1), sizes])
    torch.testing.assert_close(unsquash(squash(returns)), returns, rtol=1e-5, atol=0)
    assert squash(torch.tensor([-99.0, 3])).tolist() == pytest.approx([-9.99, 1.03])


@pytest.mark.parametrize(("discount", "loss"), [(0.5, 0.5 * 2**2 + 3 * 0.5 * 1**2), (0, 0)])
def test_the_consistency_loss_by_hand(discount, loss):
    # The greedy next action is worth 3 online and 4 to the target. A terminal state has no value.
    module = tabular([[1, 9], [3, 2]], [[0, 0], [4, 8]], consistency_weight=3)
    batch = transition()._replace(discount=torch.tensor([discount], dtype=torch.float32))
    assert update(module, batch, 0)["loss"] == loss
    assert module.network.fc2.weight.grad[:, 1].tolist() == [-3 if discount else 0, 0]


def test_a_distributional_head_learns_a_lotterys_odds(lab):
    agent = {"distributional": True, "atoms": 3, "value_min": 0, "value_max": 10, "lr": 3e-3}
    network = lab.single("toys:Lottery-v0", 3000, agent=agent).train().policy().network
    outputs = network(torch.ones(1, 1))
    assert outputs.softmax(-1)[0].mean(0).tolist() == pytest.approx([0.9, 0, 0.1], abs=0.04)
    assert network.values(outputs).mean().item() == pytest.approx(1, abs=0.4)


def test_a_soft_target_moves_its_statistics_too_and_is_not_served_stale():
    params = DQNParams(algorithm="dqn", tau=0.25, target_every=1, network={"norm": "batch"}, lr=0.1)
    network = QNetwork(params, SPACES)
    network.input.precision = torch.bfloat16  # The target then keeps casts of its weights.
    module, states = DQN(params, SPACES, network, {}), torch.randn(8, 2)
    batch = Batch(states, torch.zeros(8).long(), torch.ones(8), torch.ones(8), states)
    update(module, batch, 0)
    before, online = (copy.deepcopy(x.state_dict()) for x in (module.target, network))
    update(module, batch, 1)
    assert "fc1.bias" not in online
    for key in ("fc1.weight", "fc1.norm.weight", "fc1.norm.running_var"):
        assert not torch.equal(before[key], online[key])
        expected = 0.75 * before[key] + 0.25 * online[key]
        torch.testing.assert_close(module.target.state_dict()[key], expected)
    twin = QNetwork(params, SPACES).requires_grad_(False)
    twin.load_state_dict(module.target.state_dict())
    twin.input.precision = torch.bfloat16
    assert torch.equal(module.target(states), twin(states))


def test_only_the_head_learns_at_first():
    module = tabular([[3, 1]] * 2, [[0, 0]] * 2, head_only_steps=10)
    update(module, transition(), 9)
    assert torch.equal(module.network.fc1.weight, torch.eye(2))
    assert module.network.fc2.weight[0, 0] < 3
    update(module, transition(), 10)
    assert module.network.fc1.weight[0, 0] < 1


def test_gradients_are_clipped_by_their_global_norm():
    module = tabular([[30, 1]] * 2, [[0, 0]] * 2, max_grad_norm=0.5)
    update(module, transition(), 0)
    norm = torch.cat([x.grad.flatten() for x in module.network.parameters()]).norm()
    assert norm.item() == pytest.approx(0.5)


def test_held_actions_keep_epsilons_share_and_end_with_the_episode():
    explorer, rng, greedy = Explorer(range(5, 9), 100), np.random.default_rng(0), np.full(500, -1)
    actions = np.array([explorer.choose(greedy, greedy > 0, 0.3, rng) for _ in range(600)])[200:]
    assert (actions > 0).mean() == pytest.approx(0.3, abs=0.015)
    assert set(actions.flat) == {-1, 5, 6, 7, 8}
    assert (actions[1:] == actions[:-1])[actions[:-1] > 0].mean() > 0.6
    assert (explorer.choose(greedy, greedy < 0, 0, rng) == -1).all()


def test_a_piecewise_learning_rate_is_all_that_changes_it(lab):
    study = lab.single(
        "toys:Choice-v0", agent={"lr": 0.01, "lr_schedule": [[4e2, "1e-3"], [600, 1e-4]]}
    )
    rates = {row["env_steps"]: row["lr"] for row in study.train().table("progress")}
    assert [rates[step] for step in (396, 400, 596, 800)] == pytest.approx([1e-2, 1e-3, 1e-3, 1e-4])


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"optimizer": "rmsprop", "weight_decay": 1e-5}, "needs the optimizer adam, adamw or"),
        ({"optimizer": "adamw", "weight_decay": 0.01}, "would erase the network"),
        ({"momentum": 0.9}, "is for RMSProp"),
        ({"atoms": 51}, "needs `distributional: true`"),
        ({"distributional": True, "transformed_bellman": True}, "spacing: log"),
        ({"lr_schedule": [[9, 1], [3, 1]]}, "should ascend"),
    ],
)
def test_settings_that_would_do_nothing_or_harm_are_refused(lab, agent, message):
    with pytest.raises(ParamsError, match=message):
        lab.single("toys:Choice-v0", agent=agent)


def test_explores_with_probability_epsilon_and_acts_with_the_online_network():
    module = tabular([[0, 1], [0, 1]], [[1, 0], [1, 0]], epsilon_end=0.2, epsilon_steps=10)
    actions = module.explore(
        STATE.expand(10_000, 2), np.zeros(10_000, bool), 10, np.random.default_rng(0)
    )
    assert actions.mean() == pytest.approx(0.9, abs=0.01)


def test_the_target_starts_equal_and_follows_only_at_its_interval():
    params = DQNParams(algorithm="dqn", target_every=100)
    module = DQN(params, SPACES, QNetwork(params, SPACES), {})
    start = module.network(STATE).detach()
    update(module, transition(), 99)
    learnt = module.network(STATE).detach()
    assert torch.equal(module.target(STATE), start) and not torch.equal(learnt, start)
    update(module, transition(), 103)
    assert torch.equal(module.target(STATE), learnt)


def test_the_learning_rate_falls_linearly():
    decay = {"start": 100, "end": 200, "scale": 0.2}
    module, rates = tabular([[0, 0]] * 2, [[0, 0]] * 2, lr=1, lr_decay=decay), []
    for step in (0, 100, 150, 200, 999):
        update(module, transition(), step)
        rates.append(module.optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([1, 1, 0.6, 0.2, 0.2])


def test_dueling_head_by_hand():
    head = QHead(1, 2, dueling=True)
    head.load_state_dict({"weight": torch.tensor([[1.0], [3.0], [10.0]]), "bias": torch.zeros(3)})
    assert head(torch.ones(1, 1)).tolist() == [[9, 11]]


def test_weights_decay_on_atari_with_the_rate_unless_an_optimiser_is_named(lab):
    decays = [
        lab.single("ALE/Pong-v5", agent=agent).spec("train").agent["weight_decay"]
        for agent in ({}, {"lr": 1e-4}, {"optimizer": "adam"})
    ]
    assert decays == pytest.approx([5e-5, 1e-5, 0])
