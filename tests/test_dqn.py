import numpy as np
import pytest
import torch

from harness import update
from rlpipe.algorithms.dqn.module import DQN
from rlpipe.algorithms.dqn.network import QHead, QNetwork
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.envs.params import Spaces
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


def test_explores_with_probability_epsilon_and_acts_with_the_online_network():
    module = tabular([[0, 1], [0, 1]], [[1, 0], [1, 0]], epsilon_end=0.2, epsilon_steps=10)
    actions = module.explore(STATE.expand(10_000, 2), None, 10, np.random.default_rng(0))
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
