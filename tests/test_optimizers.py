"""Each optimiser against its formula, written out for one weight."""

from math import sqrt

import pytest
import torch

from rlpipe.algorithms.dqn.module import make_optimizer
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.training.optimizers import FLUSH_EVERY, flush_faded

EPSILON, DECAY, SHRINK = 0.01, 0.95, 1e-3
STEPS = [(0.3, 0.1), (-0.02, 0.1), (1.5, 0.05), (0.0, 0.05), (0.04, 0.01)]  # Gradient and rate.


def adam(weight, early_epsilon, shrink=0):
    mean = square = 0
    for t, (gradient, lr) in enumerate(STEPS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weight -= shrink * weight
        if early_epsilon:
            rate = lr * sqrt(1 - 0.999**t) / (1 - 0.9**t)
            weight -= rate * mean / (sqrt(square) + EPSILON)
        else:
            weight -= lr * mean / (1 - 0.9**t) / (sqrt(square / (1 - 0.999**t)) + EPSILON)
    return weight


def rmsprop(weight, momentum=0, shrink=0):
    square, velocity = 1, 0
    for gradient, lr in STEPS:
        square = DECAY * square + (1 - DECAY) * gradient**2
        velocity = momentum * velocity + lr * gradient / sqrt(square + EPSILON)
        weight -= shrink * weight + velocity
    return weight


def graves(weight):
    mean = square = 0
    for gradient, lr in STEPS:
        mean = DECAY * mean + (1 - DECAY) * gradient
        square = DECAY * square + (1 - DECAY) * gradient**2
        weight -= lr * gradient / sqrt(square - mean**2 + EPSILON)
    return weight


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"optimizer": "adam"}, adam(2, False)),
        ({"optimizer": "adamw", "weight_decay": SHRINK}, adam(2, True, SHRINK)),
        ({"optimizer": "adam", "weight_decay": SHRINK}, adam(2, False, SHRINK)),
        ({"optimizer": "rmsprop"}, rmsprop(2)),
        ({"optimizer": "rmsprop", "momentum": 0.9}, rmsprop(2, 0.9)),
        ({"optimizer": "rmspropw", "weight_decay": SHRINK}, rmsprop(2, shrink=SHRINK)),
        ({"optimizer": "graves"}, graves(2)),
    ],
)
def test_follows_its_formula(settings, expected):
    weight = torch.tensor([2.0], dtype=torch.float64, requires_grad=True)
    params = DQNParams(algorithm="dqn", optimizer_epsilon=EPSILON, **settings)
    optimizer = make_optimizer(params, [{"params": [weight], "lr": 1}])
    for state in optimizer.state.values():  # Fused Adam counts its steps in fp32.
        state |= {"step": torch.zeros(())} if params.optimizer == "adam" else {}
    for gradient, lr in STEPS:
        weight.grad, optimizer.param_groups[0]["lr"] = torch.full_like(weight, gradient), lr
        optimizer.step()
    assert weight.item() == pytest.approx(expected, abs=1e-9)


def test_faded_statistics_are_flushed_before_they_turn_denormal():
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.Adam([weight])
    for update in range(1, 1000):
        weight.grad = torch.tensor([1.0, update == 1])
        optimizer.step()
        if update % FLUSH_EVERY == 0:
            flush_faded(optimizer)
        live, dead = optimizer.state[weight]["exp_avg"]
        assert live > 0.09 and (dead == 0 or dead >= torch.finfo().tiny)
